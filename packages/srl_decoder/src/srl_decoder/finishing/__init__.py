"""What `finish` adds to a trained labeller."""
