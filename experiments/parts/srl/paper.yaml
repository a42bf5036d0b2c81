# The paper gives no rates, batch size or epochs. These are untuned: no 7B model has been run.
sweep:
  seeds: 0-9
  gpu_memory_gb: 20
trainer:
  max_epochs: 10
model:
  backbone: cyberagent/open-calm-7b
  lr: 1.0e-4
  head_lr: 5.0e-4
  patience: 2
data:
  # DATA replaces this with NPCMJ-PT.
  corpus: keyaki
  split_by: record
  batch_size: 32
