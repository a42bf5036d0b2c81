"""The role labeller's part of a report."""
