"""What can be varied in training: masking strategies, objectives, weightings and regimes."""
