sweep:
  program: srl-decoder
  title: Our options beside ps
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
