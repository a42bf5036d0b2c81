extends: [../parts/mask/random-against-plt.yaml, ../parts/mask/paper.yaml]
sweep:
  title: Random against PLT masking on ACL-ARC
  conditions:
    fine-tuning: {model.regime: fine-tuning, model.strategy: random}
data:
  corpus: acl-arc
