extends: [../parts/srl/table1.yaml, ../parts/srl/cpu.yaml]
sweep:
  seeds: 0-2
  # The others have the default rates, which are the best of this grid for ps.
  conditions:
    base: {model.method: base, tuned: {model.head_lr: 5.0e-4}}
    ps-attn: {model.method: ps-attn, tuned: {model.lr: 1.2e-3, model.head_lr: 5.0e-4}}
  grid:
    model.lr: [4.0e-4, 1.2e-3]
    model.head_lr: [5.0e-4, 2.0e-3]
  grid_seeds: 0
trainer:
  max_epochs: 15
