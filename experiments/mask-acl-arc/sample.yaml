extends: [../parts/mask/random-against-plt.yaml, ../parts/mask/sample.yaml]
