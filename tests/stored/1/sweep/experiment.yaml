sweep:
  title: A stored sweep
  conditions:
    ps: {}
    diverging:
      model.head_lr: 1.0e+38
trainer:
  max_epochs: 1
model:
  backbone: /models/llama
data:
  corpus: sample
  max_train: 12
  batch_size: 4
