"""From result files to scores, tests and reports. Nothing here imports torch."""
