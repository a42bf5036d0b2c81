# `domain-mask compare FILE` runs this on FILE. Seven seeds are the fewest with which two
# comparisons can reach 0.05.
sweep:
  program: domain-mask
  title: Does masking help on this data?
  seeds: 0-6
  gpu_memory_gb: 6
  baseline: fine-tuning
  conditions:
    fine-tuning: {model.regime: fine-tuning, model.strategy: random}
    random: {model.strategy: random}
    plt: {model.strategy: plt}
trainer:
  max_epochs: 20
model:
  backbone: FacebookAI/roberta-base
  lr: 3.0e-5
  max_length: 128
  dropout: 0.1
  patience: 5
data:
  corpus: sample
  batch_size: 32
