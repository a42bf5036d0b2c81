sweep:
  program: domain-mask
  title: Regimes and masking strategies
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
      data.unlabelled: [scierc]
    mt-tartan: {model.regime: mt-tartan, model.strategy: random}
    aang: {model.regime: aang, model.strategy: random}
    aang-static: {model.regime: aang-static, model.strategy: random}
    aang+domain: {model.regime: aang, model.strategy: random, data.unlabelled: [scierc]}
    # The strategies, under META-TARTAN.
    random: {model.strategy: random}
    random+domain: {model.strategy: random, data.unlabelled: [scierc]}
    plt: {model.strategy: plt}
    surprisal: {model.strategy: surprisal}
    whole-word: {model.strategy: whole-word}
    knowledge:
      model.strategy: {class_path: knowledge, init_args: {terms: scierc}}
    pmi: {model.strategy: pmi}
data:
  corpus: acl-arc
