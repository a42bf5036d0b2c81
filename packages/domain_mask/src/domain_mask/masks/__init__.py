"""Token probabilities, and the masks that are drawn from them."""
