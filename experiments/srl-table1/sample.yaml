extends: [../parts/srl/table1.yaml, ../parts/srl/sample.yaml]
