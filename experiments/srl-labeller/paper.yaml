# The cpu recipe, trained for longer. It has not been run.
extends: ../parts/srl/labeller.yaml
sweep:
  gpu_memory_gb: 4
trainer:
  max_epochs: 20
