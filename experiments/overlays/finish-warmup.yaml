# Lets no run stop before its warm-up ends, as the paper scale does.
model:
  stop_in_warmup: false
