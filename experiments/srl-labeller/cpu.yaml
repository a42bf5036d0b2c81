sweep:
  program: srl-decoder
  title: The recommended labeller
  seeds: 0
  conditions:
    labeller: {}
trainer:
  max_epochs: 6
model:
  backbone: FacebookAI/xlm-roberta-base
  method: base
  options:
    # The states of layer 8 of 12, with no transformer layer trained.
    - {class_path: depth, init_args: {layers: 0, skip: 4}}
    - position
    - morphology
    - {class_path: bilstm, init_args: {size: 192, layers: 3, dropout: 0.1, residual: true}}
  head_lr: 3.0e-3
  warmup: 0.03
data:
  corpus: keyaki
  batch_size: 64
  batch_tokens: 2048
