"""From the modules of a tree to the classes that they share."""
