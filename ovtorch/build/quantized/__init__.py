"""Quantized files: finding their weights, and holding those packed, trainable or as plain floats."""
