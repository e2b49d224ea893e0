"""Training, scoring and predicting, for any task."""
