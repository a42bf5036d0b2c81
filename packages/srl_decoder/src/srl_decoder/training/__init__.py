"""Training a role labeller."""
