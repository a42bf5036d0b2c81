sweep:
  program: srl-decoder
  title: Table 1, the five published methods
  published: table1
  seeds: 0
  backbones: [EleutherAI/pythia-70m, HuggingFaceTB/SmolLM2-135M-Instruct]
  baseline: base
  conditions:
    base: {model.method: base}
    eos: {model.method: eos}
    la: {model.method: la}
    ps: {model.method: ps}
    ps-attn: {model.method: ps-attn}
trainer:
  max_epochs: 3
model:
  backbone: EleutherAI/pythia-70m
data:
  corpus: keyaki
  max_words: 40
  max_train: 3500
  max_eval: 500
  batch_size: 32
