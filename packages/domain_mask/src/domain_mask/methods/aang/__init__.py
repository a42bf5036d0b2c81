"""AANG: many auxiliary objectives, with weights that they share by their ingredients."""
