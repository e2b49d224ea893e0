"""`evaluate` and `ovtorch eval`."""
