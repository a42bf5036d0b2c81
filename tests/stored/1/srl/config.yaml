seed_everything: 0
trainer:
  accelerator: auto
  strategy: auto
  devices: 1
  num_nodes: 1
  precision: null
  logger: null
  callbacks: null
  fast_dev_run: false
  max_epochs: 1
  min_epochs: null
  max_steps: -1
  min_steps: null
  max_time: null
  limit_train_batches: null
  limit_val_batches: null
  limit_test_batches: null
  limit_predict_batches: null
  overfit_batches: 0.0
  val_check_interval: null
  check_val_every_n_epoch: 1
  num_sanity_val_steps: 0
  log_every_n_steps: null
  enable_checkpointing: false
  enable_progress_bar: false
  enable_model_summary: false
  accumulate_grad_batches: 1
  gradient_clip_val: null
  gradient_clip_algorithm: null
  deterministic: null
  benchmark: null
  inference_mode: true
  use_distributed_sampler: false
  profiler: null
  detect_anomaly: false
  barebones: false
  plugins: null
  sync_batchnorm: false
  reload_dataloaders_every_n_epochs: 0
  default_root_dir: null
  enable_autolog_hparams: true
  model_registry: null
model:
  backbone: /models/llama
  revision: null
  method: ps
  options:
  - position
  - prior
  - frames
  - class_path: morphology
    init_args:
      size: 2
      buckets: 64
  - class_path: bilstm
    init_args:
      size: 4
      residual: true
  dictionary: unidic-lite
  lr: 0.0004
  head_lr: 0.1
  crf_lr: 0.03
  weight_decay: 0.01
  warmup: 0.1
  clip: 1.0
  patience: null
data:
  corpus: sample
  train: null
  validation: null
  test: null
  encoding: utf-8
  split_by: sentence
  max_words: null
  max_train: null
  max_eval: null
  batch_size: 16
  batch_tokens: null
  cache: true
output: srl
run_test: true
