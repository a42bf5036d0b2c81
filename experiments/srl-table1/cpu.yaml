extends: [../parts/srl/table1.yaml, ../parts/srl/cpu.yaml]
sweep:
  backbones: [EleutherAI/pythia-70m, HuggingFaceTB/SmolLM2-135M-Instruct]
