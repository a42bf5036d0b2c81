extends: [../parts/mask/beyond.yaml, ../parts/mask/sample.yaml]
sweep:
  conditions:
    dapt:
      model.regime: {class_path: dapt, init_args: {epochs: 1}}
      model.strategy: random
      data.unlabelled: [sample]
    aang+domain: {model.regime: aang, model.strategy: random, data.unlabelled: [sample]}
    random+domain: {model.strategy: random, data.unlabelled: [sample]}
    knowledge:
      model.strategy: {class_path: knowledge, init_args: {terms: sample}}
