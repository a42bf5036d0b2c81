extends: [../parts/mask/few-labels.yaml, ../parts/mask/doses.yaml]
sweep:
  seeds_of:
    fine-tuning-10: 0-2
    plt-fine-tuning-10: 0-2
    tartan-random-10: 0-2
    tartan-plt-10: 0-2
    # The draws that have the first pretraining.
    random-2-at-75: &first [0, 3, 6, 9]
    random-2-at-150: *first
    random-2-at-300: *first
    plt-2-at-75: *first
    plt-2-at-150: *first
    plt-2-at-300: *first
model:
  backbone: distilbert/distilbert-base-uncased
  regime: {class_path: dapt, init_args: {steps: 600, lr: 1.0e-4, keep: [75, 150, 300], seeds: 3}}
data:
  # These texts are so short that a CPU too is faster with a whole step in one batch.
  packing: true
