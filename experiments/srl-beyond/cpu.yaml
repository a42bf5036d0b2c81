sweep:
  program: srl-decoder
  title: Our options beside ps
  seeds: 0
  baseline: ps
  conditions:
    ps: {}
    prior: {model.options: [prior]}
    position: {model.options: [position]}
    words: {model.options: [position, words]}
    # Each of these adds one thing to position and words, which halves the sequences' length.
    bidirectional: {model.options: [position, words, bidirectional]}
    bilstm: {model.options: [position, words, bilstm]}
    repeat: {model.options: [position, words, repeat]}
    depth: {model.options: [position, words, {class_path: depth, init_args: {layers: 2}}]}
    # Keyaki has no frames, so the frames option is left out.
    # The labeller's recipe, on the same cached layers as the others.
    combined:
      model.method: base
      model.head_lr: 3.0e-3
      model.muon_lr: 7.0e-3
      model.weight_decay: 0.15
      model.options:
        - {class_path: depth, init_args: {layers: 0, skip: 1}}
        - words
        - window
        - position
        - morphology
        - class_path: bilstm
          init_args:
            {size: 192, layers: 3, residual: true, norm: true, dropout: 0.2, input_dropout: 0.15}
    # The same on an encoder, which is the labeller's recipe itself.
    encoder:
      model.backbone: FacebookAI/xlm-roberta-base
      model.method: base
      model.head_lr: 3.0e-3
      model.muon_lr: 7.0e-3
      model.weight_decay: 0.15
      model.options:
        - {class_path: depth, init_args: {layers: 0, skip: 4}}
        - window
        - position
        - morphology
        - class_path: bilstm
          init_args:
            {size: 192, layers: 3, residual: true, norm: true, dropout: 0.2, input_dropout: 0.15}
trainer:
  max_epochs: 3
model:
  backbone: EleutherAI/pythia-70m
data:
  corpus: keyaki
  max_words: 40
  max_train: 3500
  max_eval: 500
  batch_size: 32
