"""Questions about an IR graph: values, patterns, shapes, and which constants are weights."""
