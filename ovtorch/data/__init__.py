"""Users' files as model inputs: arrays and images."""
