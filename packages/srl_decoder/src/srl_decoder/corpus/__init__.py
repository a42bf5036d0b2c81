"""Records: reading, splitting and scoring them. Nothing here imports torch."""
