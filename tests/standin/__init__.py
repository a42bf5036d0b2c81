"""A stand-in CUDA card. It computes on the CPU, and enforces CUDA's rules.

`tests/on_card.py` runs a command on it. A tensor is on the card if its storage is tagged, since a
tensor subclass that claims to be on `cuda` aborts a CPU build of torch. docs/gpu.md says what this
proves, and what it cannot.
"""
