extends: [../parts/mask/cpu.yaml, ../parts/mask/compare.yaml, ../parts/mask/until-flat.yaml]
