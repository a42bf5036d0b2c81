extends: ../mask-scierc/paper.yaml
sweep:
  title: Random against PLT masking on ChemProt
model:
  metric: accuracy
data:
  corpus: chemprot
