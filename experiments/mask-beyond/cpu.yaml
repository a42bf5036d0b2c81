extends: [../parts/mask/beyond.yaml, ../parts/mask/cpu.yaml]
