# The pretrainings of few-labels.yaml, part of the way.
sweep:
  conditions:
    random-2-at-75: {model.regime.init_args.use: 75, data.mlm_test_texts: null, against: []}
    random-2-at-150: {model.regime.init_args.use: 150, data.mlm_test_texts: null, against: []}
    random-2-at-300: {model.regime.init_args.use: 300, data.mlm_test_texts: null, against: []}
    plt-2-at-75: {extends: approximate-plt.yaml, model.regime.init_args.use: 75, data.mlm_test_texts: null, against: []}
    plt-2-at-150: {extends: approximate-plt.yaml, model.regime.init_args.use: 150, data.mlm_test_texts: null, against: []}
    plt-2-at-300: {extends: approximate-plt.yaml, model.regime.init_args.use: 300, data.mlm_test_texts: null, against: []}
