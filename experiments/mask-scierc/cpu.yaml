sweep:
  program: domain-mask
  title: Random against PLT masking on SciERC
  published: results
  seeds: 0-2
  baseline: random
  conditions:
    random: {model.strategy: random}
    # The approximate scorer, which takes a fifth of the time.
    plt: {model.strategy: &plt {class_path: plt, init_args: {spacing: 8}}}
    plt-protected:
      model.strategy: *plt
      model.protect: ["<<", ">>", "[[", "]]"]
trainer:
  max_epochs: 6
model:
  backbone: distilbert/distilroberta-base
  trained_layers: 2
  lr: 3.0e-4
data:
  corpus: scierc
  batch_size: 32
  mlm_batch_size: 8
  meta_batch_size: 16
  max_train: 1500
  max_eval: 500
