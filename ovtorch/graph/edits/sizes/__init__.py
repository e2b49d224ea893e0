"""What becomes of the shapes, bounds and tables in a graph when one of its axes gets another size."""
