# The number in a condition's name is that of its labels a class. Each seed draws other labels.
sweep:
  program: domain-mask
  title: Adapting to Banking77 with few labels
  seeds: 0-9
  baseline: none-2
  conditions:
    # DAPT, and then a linear head on the frozen states.
    none-2: {model.regime: fine-tuning}
    random-2: {against: none-2}
    plt-2: {extends: approximate-plt.yaml, against: [none-2, random-2]}
    none-10: {data.labels_per_class: 10, model.regime: fine-tuning, against: []}
    random-10: {data.labels_per_class: 10, against: none-10}
    plt-10: {extends: approximate-plt.yaml, data.labels_per_class: 10, against: [none-10, random-10]}
    # With all layers trained: alone, after plt-10's pretraining, and by the paper's own method.
    fine-tuning-10: {extends: all-layers.yaml, model.regime: fine-tuning, against: []}
    plt-fine-tuning-10:
      extends: [all-layers.yaml, approximate-plt.yaml]
      data.mlm_batch_size: 64
      against: fine-tuning-10
    tartan-random-10: {extends: all-layers.yaml, model.regime: meta-tartan, against: fine-tuning-10}
    tartan-plt-10:
      extends: [all-layers.yaml, approximate-plt.yaml]
      model.regime: meta-tartan
      against: [fine-tuning-10, tartan-random-10]
trainer:
  max_epochs: 60
  check_val_every_n_epoch: 5
model:
  regime: {class_path: dapt, init_args: {steps: 600, lr: 1.0e-4, keep: [75, 150, 300]}}
  strategy: random
  trained_layers: 0
  pooling: mean
  head: linear
  head_lr: 1.0e-2
  patience: null
  metric: accuracy
data:
  corpus: banking77
  labels_per_class: 2
  unlabelled: [banking77]
  task_text: false
  batch_size: 128
  mlm_batch_size: 64
  mlm_test_texts: 300
checkpoint_minutes: 5
