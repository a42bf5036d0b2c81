extends: ../mask-scierc/cpu.yaml
sweep:
  title: Random against PLT masking on ChemProt
model:
  metric: accuracy
data:
  corpus: chemprot
