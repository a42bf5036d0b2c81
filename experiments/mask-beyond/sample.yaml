sweep:
  program: domain-mask
  title: Regimes and masking strategies
  seeds: 0
  baseline: random
  conditions:
    # The regimes, under random masking.
    fine-tuning: {model.regime: fine-tuning, model.strategy: random}
    tapt:
      model.regime: {class_path: tapt, init_args: {epochs: 1}}
      model.strategy: random
    dapt:
      model.regime: {class_path: dapt, init_args: {epochs: 1}}
      model.strategy: random
      data.unlabelled: [sample]
    mt-tartan: {model.regime: mt-tartan, model.strategy: random}
    # The strategies, under META-TARTAN.
    random: {model.strategy: random}
    random+domain: {model.strategy: random, data.unlabelled: [sample]}
    plt: {model.strategy: plt}
    surprisal: {model.strategy: surprisal}
    whole-word: {model.strategy: whole-word}
    knowledge:
      model.strategy: {class_path: knowledge, init_args: {terms: sample}}
    pmi: {model.strategy: pmi}
trainer:
  max_epochs: 3
model:
  backbone: distilbert/distilroberta-base
  trained_layers: 1
  lr: 5.0e-4
data:
  corpus: sample
  batch_size: 8
  mlm_batch_size: 4
