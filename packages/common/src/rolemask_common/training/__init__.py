"""One run on Lightning, from its configuration to its folder."""
