"""Which code made a run: rolemask's own, its plug-ins', and the files that those read."""
