"""`predict` and `ovtorch predict`."""
