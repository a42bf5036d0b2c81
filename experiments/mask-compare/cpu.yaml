# `domain-mask compare FILE` runs this on FILE. Seven seeds are the fewest with which two
# comparisons can reach 0.05.
sweep:
  program: domain-mask
  title: Does masking help on this data?
  seeds: 0-6
  baseline: fine-tuning
  conditions:
    fine-tuning: {model.regime: fine-tuning, model.strategy: random}
    random: {model.strategy: random}
    plt: {model.strategy: plt}
trainer:
  max_epochs: 6
model:
  backbone: distilbert/distilroberta-base
  trained_layers: 2
  lr: 3.0e-4
data:
  corpus: sample
  batch_size: 32
  mlm_batch_size: 8
  meta_batch_size: 16
