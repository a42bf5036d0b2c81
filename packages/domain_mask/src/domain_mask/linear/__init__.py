"""Linear classifiers on TF-IDF or a frozen encoder, and their cross-validation."""
