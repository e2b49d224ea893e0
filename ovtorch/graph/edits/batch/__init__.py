"""Freeing a batch size that is baked into a graph."""
