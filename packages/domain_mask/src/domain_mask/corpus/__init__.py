"""Texts: reading and splitting them. Nothing here imports torch."""
