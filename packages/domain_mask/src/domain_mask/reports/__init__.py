"""The classifier's part of a report."""
