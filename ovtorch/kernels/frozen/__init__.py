"""Layers for inference only, whose weights are packed once and whose elementwise followers run in the same pass."""
