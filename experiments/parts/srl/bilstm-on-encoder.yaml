# The labeller's network: a BiLSTM on the states of layer 8 of 12, with no transformer layer trained.
extends: bilstm-rates.yaml
model:
  backbone: FacebookAI/xlm-roberta-base
  options:
    - {class_path: depth, init_args: {layers: 0, skip: 4}}
    - window
    - position
    - morphology
    - class_path: bilstm
      init_args:
        {size: 192, layers: 3, residual: true, norm: true, dropout: 0.2, input_dropout: 0.15}
