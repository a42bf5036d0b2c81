extends: ../parts/srl/labeller.yaml
trainer:
  max_epochs: 13
data:
  batch_tokens: 1024
