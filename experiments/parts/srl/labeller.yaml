extends: bilstm-rates.yaml
sweep:
  program: srl-decoder
  title: The recommended labeller
  seeds: 0
  conditions:
    labeller: {}
model:
  backbone: FacebookAI/xlm-roberta-base
  warmup: 0.03
  options:
    # The states of layer 7 of 12, with no transformer layer trained.
    - {class_path: depth, init_args: {layers: 0, skip: 5}}
    - window
    - position
    - morphology
    - class_path: bilstm
      init_args:
        {size: 192, layers: 3, residual: true, norm: true, dropout: 0.2, input_dropout: 0.15}
data:
  corpus: keyaki-copulas
  batch_size: 128
