extends: [../parts/mask/paper.yaml, ../parts/mask/compare.yaml, ../parts/mask/until-flat.yaml]
sweep:
  gpu_memory_gb: 6
model:
  lr: 3.0e-5
data:
  batch_size: 32
