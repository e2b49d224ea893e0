"""The runtime as oracle: comparing, locating a fault, and reports."""
