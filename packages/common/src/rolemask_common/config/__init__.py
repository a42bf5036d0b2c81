"""Options, as flags and as YAML."""
