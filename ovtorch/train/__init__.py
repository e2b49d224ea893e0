"""Heads, BatchNorm, data and training."""
