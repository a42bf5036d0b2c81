extends: [../parts/srl/beyond.yaml, ../parts/srl/beyond-more.yaml, ../parts/srl/paper.yaml]
sweep:
  conditions:
    encoder:
      model.backbone: FacebookAI/xlm-roberta-base
      model.options: [position, bilstm]
    encoder-combined: {extends: ../parts/srl/bilstm-on-encoder.yaml}
