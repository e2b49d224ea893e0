"""How examples reach a model, for training, scoring and predicting alike."""
