"""Pretrained models, devices and tensors. Nothing here imports the training stack."""
