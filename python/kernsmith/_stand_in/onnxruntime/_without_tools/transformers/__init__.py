"""As much of ONNX Runtime's tools as libraries need to run a model, for where it is not installed."""
