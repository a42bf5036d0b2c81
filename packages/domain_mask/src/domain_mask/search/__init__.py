"""`train`: the best classifier that the time allows."""
