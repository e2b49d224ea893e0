"""The calls that make a class' layers and tensors."""
