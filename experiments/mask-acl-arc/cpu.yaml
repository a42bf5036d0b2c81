extends: [../parts/mask/random-against-plt.yaml, ../parts/mask/cpu.yaml]
sweep:
  title: Random against PLT masking on ACL-ARC
  # The fewest with which two comparisons can reach 0.05.
  seeds: 0-6
  conditions:
    # The approximate scorer, which takes a fifth of the time.
    plt: {model.strategy: {class_path: plt, init_args: {spacing: 8}}}
    fine-tuning: {model.regime: fine-tuning, model.strategy: random}
model:
  trained_layers: 1
data:
  corpus: acl-arc
