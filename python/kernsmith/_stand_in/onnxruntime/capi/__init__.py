"""The modules in which ONNX Runtime defines its API."""
