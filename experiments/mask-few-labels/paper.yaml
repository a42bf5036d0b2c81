extends: [../parts/mask/few-labels.yaml, ../parts/mask/doses.yaml]
sweep:
  gpu_memory_gb: 10
  conditions:
    fine-tuning-10:
      extends: &long [../parts/mask/all-layers.yaml, ../parts/mask/until-flat.yaml]
      model.regime: fine-tuning
      against: []
    plt-fine-tuning-10:
      extends: *long
      model.strategy: {class_path: plt, init_args: {spacing: 8}}
      data.mlm_batch_size: 64
      against: fine-tuning-10
    tartan-random-10: {extends: *long, model.regime: meta-tartan, against: fine-tuning-10}
    tartan-plt-10:
      extends: *long
      model.regime: meta-tartan
      model.strategy: {class_path: plt, init_args: {spacing: 8}}
      against: [fine-tuning-10, tartan-random-10]
    aang-10: {extends: *long, model.regime: aang, against: fine-tuning-10}
model:
  backbone: FacebookAI/roberta-base
