"""A folder from `optimum-cli export openvino` as a transformers model, and the way back to a checkpoint."""
