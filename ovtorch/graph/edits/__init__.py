"""Edits of a graph: cuts, other sizes, a new head, BatchNorm and how weights are stored."""
