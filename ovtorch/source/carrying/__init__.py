"""Our own code, as a part of a model's file."""
