# With the published settings, early stopping can end a run inside its 9 epochs of warm-up.
# This lets no run stop before its warm-up ends.
model:
  stop_in_warmup: false
