"""The module that users hold: loading, calling, casting and pickling it, and the way back to a graph."""
