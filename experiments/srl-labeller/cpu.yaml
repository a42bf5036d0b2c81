extends: ../parts/srl/labeller.yaml
trainer:
  max_epochs: 10
data:
  batch_tokens: 2048
