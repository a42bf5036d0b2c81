extends: [../parts/mask/random-against-plt.yaml, ../parts/mask/cpu.yaml]
sweep:
  title: Random against PLT masking on SciERC
  conditions:
    # The approximate scorer, which takes a fifth of the time.
    plt: {model.strategy: &plt {class_path: plt, init_args: {spacing: 8}}}
    plt-protected:
      model.strategy: *plt
      model.protect: ["<<", ">>", "[[", "]]"]
data:
  corpus: scierc
  max_train: 1500
  max_eval: 500
