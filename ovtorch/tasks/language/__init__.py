"""The tasks of models from `from_pretrained` that read or write text."""
