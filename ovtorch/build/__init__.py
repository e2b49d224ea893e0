"""Graph to module: cutting, constant roles, shape arithmetic, layers and names."""
