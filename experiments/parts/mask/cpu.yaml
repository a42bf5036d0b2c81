# What two cores can train in minutes.
sweep:
  seeds: 0-2
trainer:
  max_epochs: 6
model:
  backbone: distilbert/distilroberta-base
  trained_layers: 2
  lr: 3.0e-4
data:
  batch_size: 32
  mlm_batch_size: 8
  meta_batch_size: 16
