sweep:
  program: domain-mask
  title: Random against PLT masking
  published: results
  baseline: random
  conditions:
    random: {model.strategy: random}
    plt: {model.strategy: plt}
