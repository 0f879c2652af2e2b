"""ONNX models on any GPU, through Vulkan. `import kernsmith as ort` stands in for ONNX Runtime."""

from ._arrays import DeviceArray
from ._binding import IOBinding
from ._check import check
from ._decoder import Decoder
from ._devices import DeviceInfo, devices
from ._errors import Failure, InvalidArgument, InvalidModel, NoSuchFile, Unsupported
from ._kernel import Kernel
from ._native import VERSION
from ._onnxruntime import (
    ExecutionMode,
    ExecutionOrder,
    GraphOptimizationLevel,
    ModelMetadata,
    NodeArg,
    RunOptions,
    SessionOptions,
    disable_telemetry_events,
    enable_telemetry_events,
    get_all_providers,
    get_available_providers,
    get_device,
    preload_dlls,
    set_default_logger_severity,
    set_default_logger_verbosity,
)
from ._replace import replace_onnxruntime
from ._session import InferenceSession, set_seed
from ._shader import Binding, BoundBuffer, Node, PushConstant, Shader, ShaderLaunch, compile_op, compile_shader
from ._values import OrtValue

__version__: str = VERSION
__all__ = [
    "Binding",
    "BoundBuffer",
    "Decoder",
    "DeviceArray",
    "DeviceInfo",
    "ExecutionMode",
    "ExecutionOrder",
    "Failure",
    "GraphOptimizationLevel",
    "IOBinding",
    "InferenceSession",
    "InvalidArgument",
    "InvalidModel",
    "Kernel",
    "ModelMetadata",
    "NoSuchFile",
    "Node",
    "NodeArg",
    "OrtValue",
    "PushConstant",
    "RunOptions",
    "SessionOptions",
    "Shader",
    "ShaderLaunch",
    "Unsupported",
    "check",
    "compile_op",
    "compile_shader",
    "devices",
    "disable_telemetry_events",
    "enable_telemetry_events",
    "get_all_providers",
    "get_available_providers",
    "get_device",
    "preload_dlls",
    "replace_onnxruntime",
    "set_default_logger_severity",
    "set_default_logger_verbosity",
    "set_seed",
]
