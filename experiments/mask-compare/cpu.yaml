extends: [../parts/mask/cpu.yaml, ../parts/mask/compare.yaml]
