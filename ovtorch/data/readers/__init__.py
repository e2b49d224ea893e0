"""Training data as people keep it: folders, tables and archives."""
