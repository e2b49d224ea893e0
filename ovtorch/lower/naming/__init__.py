"""Which block each call belongs to, and what its module is called there."""
