sweep:
  program: domain-mask
  title: Random against PLT masking on ACL-ARC
  published: results
  # The fewest with which two comparisons can reach 0.05.
  seeds: 0-6
  baseline: random
  conditions:
    random: {model.strategy: random}
    # The approximate scorer, which takes a fifth of the time.
    plt: {model.strategy: {class_path: plt, init_args: {spacing: 8}}}
    fine-tuning: {model.regime: fine-tuning, model.strategy: random}
trainer:
  max_epochs: 6
model:
  backbone: distilbert/distilroberta-base
  trained_layers: 1
  lr: 3.0e-4
data:
  corpus: acl-arc
  batch_size: 32
  mlm_batch_size: 8
  meta_batch_size: 16
