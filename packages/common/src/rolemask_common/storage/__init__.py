"""Files: reading and writing them, their formats, downloads and the cache."""
