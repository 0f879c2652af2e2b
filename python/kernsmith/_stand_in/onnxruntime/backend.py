"""An `onnx.backend`."""

from kernsmith.backend import is_compatible, prepare, run_model, supports_device

run = run_model
__all__ = ["is_compatible", "prepare", "run", "supports_device"]
