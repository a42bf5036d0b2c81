"""The train command, the blend that it leaves, and the baselines of compare."""
