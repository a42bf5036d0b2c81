"""From records to token ids, frozen states and batches."""
