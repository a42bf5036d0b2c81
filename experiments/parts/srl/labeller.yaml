extends: bilstm-on-encoder.yaml
sweep:
  program: srl-decoder
  title: The recommended labeller
  seeds: 0
  conditions:
    labeller: {}
model:
  warmup: 0.03
data:
  corpus: keyaki
  batch_size: 128
