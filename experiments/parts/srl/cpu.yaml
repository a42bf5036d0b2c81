extends: sample.yaml
data:
  corpus: keyaki
  max_words: 40
  max_train: 3500
  max_eval: 500
  batch_size: 32
