"""From a module to a file: IR, torch.export and ONNX."""
