extends: [../parts/srl/table1.yaml, ../parts/srl/paper.yaml]
sweep:
  backbones: [cyberagent/open-calm-7b, cyberagent/calm2-7b]
  # The paper gives no rates. tune tries these, and sweep keeps to the untuned ones.
  grid:
    model.lr: [3.0e-5, 1.0e-4, 3.0e-4]
    model.head_lr: [5.0e-4, 2.0e-3]
