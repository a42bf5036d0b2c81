trainer:
  max_epochs: 12
  check_val_every_n_epoch: 1
model:
  trained_layers: null
  pooling: first
  head: two-layer
  head_lr: 1.0e-3
  patience: 3
data:
  labels_per_class: 10
  batch_size: 32
  mlm_batch_size: 32
  meta_batch_size: 16
