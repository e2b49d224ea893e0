"""A forward pass as data: its calls, rewrites of them, and their Python source."""
