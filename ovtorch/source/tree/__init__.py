"""From a flat program to a tree of modules, each with its forward."""
