"""The encoders, which give one score, and the head, which turns it into probabilities."""
