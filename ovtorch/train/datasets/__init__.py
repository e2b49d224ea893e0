"""Training data in files: folders of images, tables and arrays."""
