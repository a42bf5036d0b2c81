model:
  strategy: {class_path: plt, init_args: {spacing: 8}}
