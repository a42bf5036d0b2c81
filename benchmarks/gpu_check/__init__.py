"""`make gpu-check`: does everything work on this card, and how fast? It downloads nothing."""
