# The recipe of the authors' released code, where it differs from their paper's table of settings.
# docs/methods.md says what still differs.
model:
  regime:
    class_path: meta-tartan
    init_args: {batches: [64, 64], dropout: true, delayed: true}
  plt_formula: code
  # 600 steps, which is about 46 epochs of ACL-ARC.
  validation_steps: 30
  patience: 20
  later_wins_ties: true
  second_stage_epochs: 10
  second_stage_lr: 5.0e-6
  second_stage_patience: 3
  dropout_after_tanh: true
  head_betas: [0.9, 0.98]
  epsilon: 1.0e-6
  decay_biases_and_norms: false
  clip_head_apart: true
data:
  batch_size: 128
  mlm_batch_size: 128
