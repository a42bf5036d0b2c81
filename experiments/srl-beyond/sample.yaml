extends: [../parts/srl/beyond.yaml, ../parts/srl/beyond-more.yaml, ../parts/srl/sample.yaml]
