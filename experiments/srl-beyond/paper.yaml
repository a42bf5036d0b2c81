sweep:
  program: srl-decoder
  title: Our options beside ps
  seeds: 0-9
  gpu_memory_gb: 20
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
    lora:
      model.options: [position, words, {class_path: depth, init_args: {layers: 2, lora_rank: 8}}]
    frames: {model.options: [position, words, frames]}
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
    encoder:
      model.backbone: FacebookAI/xlm-roberta-base
      model.options: [position, bilstm]
    # The labeller's recipe itself.
    encoder-combined:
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
  max_epochs: 10
model:
  backbone: cyberagent/open-calm-7b
  # The paper gives no rates, batch size or epochs. These are untuned: no 7B model has been run.
  lr: 1.0e-4
  head_lr: 5.0e-4
  patience: 2
data:
  # DATA replaces this with NPCMJ-PT.
  corpus: keyaki
  split_by: record
  batch_size: 32
