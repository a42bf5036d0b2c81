sweep:
  conditions:
    lora:
      model.options: [position, words, {class_path: depth, init_args: {layers: 2, lora_rank: 8}}]
    frames: {model.options: [position, words, frames]}
    # The labeller's network and rates, but this experiment's batch size and warm-up.
    combined: {extends: bilstm-on-decoder.yaml}
