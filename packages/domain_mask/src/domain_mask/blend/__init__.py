"""The classifier that `train` leaves: TF-IDF, frozen encoders and tuned networks, summed."""
