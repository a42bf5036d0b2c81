"""The commands and options that both programs have."""
