"""ONNX models on any GPU, through Vulkan. `import kernsmith as ort` stands in for ONNX Runtime."""

from ._arrays import DeviceArray
from ._native import VERSION
from ._onnxruntime import (
    ExecutionMode,
    GraphOptimizationLevel,
    NodeArg,
    RunOptions,
    SessionOptions,
    get_available_providers,
    get_device,
    set_default_logger_severity,
)
from ._session import InferenceSession
from ._shader import Node, Shader, compile_shader

__version__: str = VERSION
__all__ = [
    "DeviceArray",
    "ExecutionMode",
    "GraphOptimizationLevel",
    "InferenceSession",
    "Node",
    "NodeArg",
    "RunOptions",
    "SessionOptions",
    "Shader",
    "compile_shader",
    "get_available_providers",
    "get_device",
    "set_default_logger_severity",
]
