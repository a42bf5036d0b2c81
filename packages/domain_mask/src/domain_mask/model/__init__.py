"""From texts to token ids, batches and the network's outputs."""
