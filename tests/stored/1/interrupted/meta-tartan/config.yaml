trainer:
  max_epochs: 4
  precision: 64-true
model:
  backbone: /models/roberta
  strategy: random
  trained_layers: 1
  dropout: 0.0
  lr: 0.01
  patience: null
  regime:
    class_path: meta-tartan
    init_args:
      lr: 1.0
data:
  corpus: sample
  max_train: 12
  batch_size: 4
