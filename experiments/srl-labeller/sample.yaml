sweep:
  program: srl-decoder
  title: The recommended labeller
  seeds: 0
  conditions:
    labeller: {}
trainer:
  max_epochs: 5
model:
  backbone: EleutherAI/pythia-70m
  method: base
  options:
    # The states of layer 2 of 6, with no transformer layer trained.
    - {class_path: depth, init_args: {layers: 0, skip: 4}}
    - words
    - window
    - position
    - morphology
    - class_path: bilstm
      init_args:
        {size: 192, layers: 3, residual: true, norm: true, dropout: 0.2, input_dropout: 0.15}
  head_lr: 3.0e-3
  muon_lr: 7.0e-3
  weight_decay: 0.15
  warmup: 0.03
data:
  corpus: sample
  batch_size: 8
