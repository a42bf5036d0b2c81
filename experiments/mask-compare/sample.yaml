extends: [../parts/mask/compare.yaml, ../parts/mask/sample.yaml]
