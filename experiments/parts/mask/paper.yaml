# The settings that Kimura, Komamizu and Hatano state.
sweep:
  seeds: 0-9
  gpu_memory_gb: 10
trainer:
  max_epochs: 150
model:
  backbone: FacebookAI/roberta-base
  lr: 1.0e-4
  max_length: 128
  dropout: 0.1
  patience: 3
  # Not theirs. The warm-up lasts 9 epochs, and the patience alone would end a run inside it.
  stop_in_warmup: false
data:
  batch_size: 64
