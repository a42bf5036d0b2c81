# Only shows that the code runs.
sweep:
  program: domain-mask
  title: Adapting to the sample with few labels
  seeds: 0-1
  conditions:
    none: {model.regime: fine-tuning}
    random: {}
    plt: {extends: ../parts/mask/approximate-plt.yaml}
trainer:
  max_epochs: 10
model:
  backbone: distilbert/distilroberta-base
  regime: {class_path: dapt, init_args: {steps: 4, seeds: 1}}
  strategy: random
  trained_layers: 0
  pooling: mean
  head: linear
  head_lr: 1.0e-2
data:
  corpus: sample
  labels_per_class: 2
  unlabelled: [sample]
  batch_size: 8
  mlm_test_texts: 4
