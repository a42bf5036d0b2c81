"""Using trained and pretrained models."""
