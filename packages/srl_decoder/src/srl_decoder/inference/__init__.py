"""Labelling raw text with a trained model."""
