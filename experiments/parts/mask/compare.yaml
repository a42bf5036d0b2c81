# `domain-mask compare FILE` runs this on FILE.
sweep:
  program: domain-mask
  title: Does masking help on this data?
  # The fewest with which two comparisons can reach 0.05.
  seeds: 0-6
  baseline: fine-tuning
  conditions:
    fine-tuning: {model.regime: fine-tuning, model.strategy: random}
    random: {model.strategy: random}
    plt: {model.strategy: plt}
data:
  corpus: sample
