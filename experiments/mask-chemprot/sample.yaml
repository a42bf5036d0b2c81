extends: ../mask-scierc/sample.yaml
model:
  metric: accuracy
