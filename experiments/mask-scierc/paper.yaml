extends: [../parts/mask/random-against-plt.yaml, ../parts/mask/paper.yaml]
sweep:
  title: Random against PLT masking on SciERC
  conditions:
    plt-protected:
      model.strategy: plt
      model.protect: ["<<", ">>", "[[", "]]"]
    fine-tuning: {model.regime: fine-tuning, model.strategy: random}
data:
  corpus: scierc
