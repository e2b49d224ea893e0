"""What a model is for. A task owns its targets, loss, metrics and predictions; `registry.py` lists them."""
