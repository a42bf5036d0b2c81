sweep:
  program: srl-decoder
  title: Table 1, the five published methods
  published: table1
  baseline: base
  conditions:
    base: {model.method: base}
    eos: {model.method: eos}
    la: {model.method: la}
    ps: {model.method: ps}
    ps-attn: {model.method: ps-attn}
