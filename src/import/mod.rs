//! Reads ONNX files and JSON graphs.
