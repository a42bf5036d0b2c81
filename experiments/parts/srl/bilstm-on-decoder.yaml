# The labeller's network on a decoder, with the cached layers that the published methods use.
extends: bilstm-rates.yaml
model:
  options:
    - {class_path: depth, init_args: {layers: 0, skip: 1}}
    - words
    - window
    - position
    - morphology
    - class_path: bilstm
      init_args:
        {size: 192, layers: 3, residual: true, norm: true, dropout: 0.2, input_dropout: 0.15}
