# The labeller's method and learning rates. Its batch size and warm-up are in srl-labeller.
model:
  method: base
  head_lr: 3.0e-3
  muon_lr: 7.0e-3
  weight_decay: 0.15
