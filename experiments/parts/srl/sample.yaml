sweep:
  seeds: 0
trainer:
  max_epochs: 3
model:
  backbone: EleutherAI/pythia-70m
data:
  corpus: sample
  batch_size: 8
