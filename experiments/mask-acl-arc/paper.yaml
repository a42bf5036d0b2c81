extends: [../parts/mask/random-against-plt.yaml, ../parts/mask/paper.yaml]
sweep:
  title: Random against PLT masking on ACL-ARC
data:
  corpus: acl-arc
