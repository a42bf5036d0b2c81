extends: [../parts/srl/beyond.yaml, ../parts/srl/cpu.yaml]
sweep:
  # Keyaki has no frames, so the frames option is left out.
  conditions:
    # The labeller's network and rates, but this experiment's batch size and warm-up.
    combined: {extends: ../parts/srl/bilstm-on-decoder.yaml}
    encoder: {extends: ../parts/srl/bilstm-on-encoder.yaml}
