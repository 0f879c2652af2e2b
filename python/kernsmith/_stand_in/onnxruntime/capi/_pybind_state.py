"""The API, with the exceptions."""

from .onnxruntime_pybind11_state import *
