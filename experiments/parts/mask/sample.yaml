# Only shows that the code runs.
sweep:
  seeds: 0
trainer:
  max_epochs: 3
model:
  backbone: distilbert/distilroberta-base
  trained_layers: 1
  lr: 5.0e-4
data:
  corpus: sample
  batch_size: 8
  mlm_batch_size: 4
