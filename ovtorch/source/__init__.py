"""A model as the Python that a person would write for it."""
