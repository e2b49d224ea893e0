"""The fastest way, or the only way, to do a step on a given device and dtype."""
