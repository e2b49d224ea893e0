"""Edits of a graph: cuts, other input shapes and a free batch size."""
