"""PropBank roles and frames for arguments whose grammatical functions are known."""
