sweep:
  program: domain-mask
  title: Random against PLT masking on ChemProt
  published: results
  seeds: 0-9
  gpu_memory_gb: 10
  baseline: random
  conditions:
    random: {model.strategy: random}
    plt: {model.strategy: plt}
    plt-protected:
      model.strategy: plt
      model.protect: ["<<", ">>", "[[", "]]"]
trainer:
  max_epochs: 150
model:
  backbone: FacebookAI/roberta-base
  metric: accuracy
  lr: 1.0e-4
  max_length: 128
  dropout: 0.1
  patience: 3
data:
  corpus: chemprot
  batch_size: 64
