"""From a graph to the blueprint of a module."""
