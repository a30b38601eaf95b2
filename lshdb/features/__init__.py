"""Text, sets and weights to hashed features."""
