extends: [../parts/mask/beyond.yaml, ../parts/mask/paper.yaml]
sweep:
  conditions:
    tapt:
      model.regime: {class_path: tapt, init_args: {epochs: 100}}
      model.strategy: random
    dapt:
      model.regime: {class_path: dapt, init_args: {epochs: 100}}
      model.strategy: random
      data.unlabelled: [scierc]
