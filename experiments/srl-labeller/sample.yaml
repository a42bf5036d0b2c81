extends: [../parts/srl/labeller.yaml, ../parts/srl/sample.yaml]
trainer:
  max_epochs: 5
model:
  options:
    # The states of pythia-70m's layer 2 of 6.
    - {class_path: depth, init_args: {layers: 0, skip: 4}}
    - words
    - window
    - position
    - morphology
    - class_path: bilstm
      init_args:
        {size: 192, layers: 3, residual: true, norm: true, dropout: 0.2, input_dropout: 0.15}
