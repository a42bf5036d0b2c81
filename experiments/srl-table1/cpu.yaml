extends: [../parts/srl/table1.yaml, ../parts/srl/cpu.yaml]
sweep:
  backbones: [EleutherAI/pythia-70m, HuggingFaceTB/SmolLM2-135M-Instruct]
  # tune tries these, and sweep keeps to the untuned rates.
  grid:
    model.lr: [4.0e-4, 1.2e-3]
    model.head_lr: [5.0e-4, 2.0e-3]
  grid_seeds: 0
