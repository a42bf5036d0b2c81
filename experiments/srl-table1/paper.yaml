sweep:
  program: srl-decoder
  title: Table 1, the five published methods
  published: table1
  seeds: 0-9
  gpu_memory_gb: 20
  backbones: [cyberagent/open-calm-7b, cyberagent/calm2-7b]
  baseline: base
  conditions:
    base: {model.method: base}
    eos: {model.method: eos}
    la: {model.method: la}
    ps: {model.method: ps}
    ps-attn: {model.method: ps-attn}
trainer:
  max_epochs: 10
model:
  backbone: cyberagent/open-calm-7b
  # The paper gives no rates, batch size or epochs. These are untuned: no 7B model has been run.
  lr: 1.0e-4
  head_lr: 5.0e-4
  patience: 2
data:
  # DATA replaces this with NPCMJ-PT.
  corpus: keyaki
  split_by: record
  batch_size: 32
