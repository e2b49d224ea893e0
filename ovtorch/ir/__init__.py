"""The IR file format: reader, writer, element types, the opset table and the graph."""
