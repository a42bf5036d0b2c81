sweep:
  program: domain-mask
  title: Random against PLT masking
  published: results
  seeds: 0
  baseline: random
  conditions:
    random: {model.strategy: random}
    plt: {model.strategy: plt}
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
