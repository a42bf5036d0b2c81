# Each run goes on until it stops improving. The limit is only there for the schedule.
trainer:
  max_epochs: 50
model:
  patience: 5
  stop_in_warmup: false
