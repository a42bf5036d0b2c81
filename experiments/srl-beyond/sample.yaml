sweep:
  program: srl-decoder
  title: Our options beside ps
  seeds: 0
  baseline: ps
  conditions:
    ps: {}
    prior: {model.options: [prior]}
    position: {model.options: [position]}
    # Each of these adds one thing to position.
    bidirectional: {model.options: [position, bidirectional]}
    bilstm: {model.options: [position, bilstm]}
    repeat: {model.options: [position, repeat]}
    words: {model.options: [position, words]}
    depth: {model.options: [position, {class_path: depth, init_args: {layers: 2}}]}
    lora: {model.options: [position, {class_path: depth, init_args: {layers: 2, lora_rank: 8}}]}
    frames: {model.options: [position, frames]}
    # The labeller's recipe, on the same cached layers as the others.
    combined:
      model.method: base
      model.head_lr: 3.0e-3
      model.options:
        - {class_path: depth, init_args: {layers: 0, skip: 1}}
        - words
        - position
        - morphology
        - {class_path: bilstm, init_args: {size: 192, layers: 3, residual: true}}
trainer:
  max_epochs: 3
model:
  backbone: EleutherAI/pythia-70m
data:
  corpus: sample
  batch_size: 8
