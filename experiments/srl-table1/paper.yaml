extends: [../parts/srl/table1.yaml, ../parts/srl/paper.yaml]
sweep:
  backbones: [cyberagent/open-calm-7b, cyberagent/calm2-7b]
