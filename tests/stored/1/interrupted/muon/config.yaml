trainer:
  max_epochs: 4
  precision: 64-true
model:
  backbone: /models/llama
  options:
  - class_path: depth
    init_args:
      layers: 0
      skip: 1
  - words
  - class_path: bilstm
    init_args:
      size: 4
  muon_lr: 0.01
data:
  corpus: sample
  max_train: 12
  batch_size: 4
