extends: [../parts/mask/paper.yaml, ../parts/mask/compare.yaml]
sweep:
  gpu_memory_gb: 6
trainer:
  max_epochs: 20
model:
  lr: 3.0e-5
  patience: 5
data:
  batch_size: 32
