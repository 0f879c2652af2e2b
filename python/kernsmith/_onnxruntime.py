"""The names that scripts for ONNX Runtime use around a session."""

import enum
from dataclasses import dataclass

from ._arrays import NUMPY_NAMES

PROVIDER = "VulkanExecutionProvider"


@dataclass(frozen=True)
class NodeArg:
    """An input or output. A size is a number, a name, or None where it is free; no stated shape is an empty one."""

    name: str
    type: str
    shape: list[int | str | None]


def describe(name: str, dtype: str | None, shape: list[int | str | None] | None) -> NodeArg:
    element = {"f32": "float", "f64": "double", None: "undefined"}.get(dtype) or NUMPY_NAMES[str(dtype)]
    return NodeArg(name, f"tensor({element})", shape or [])


class GraphOptimizationLevel(enum.IntEnum):
    """Accepted, with no effect."""

    ORT_DISABLE_ALL = 0
    ORT_ENABLE_BASIC = 1
    ORT_ENABLE_EXTENDED = 2
    ORT_ENABLE_ALL = 99


class ExecutionMode(enum.IntEnum):
    """Accepted, with no effect."""

    ORT_SEQUENTIAL = 0
    ORT_PARALLEL = 1


@dataclass
class SessionOptions:
    """Accepted, with no effect: these steer ONNX Runtime's own threads, passes and logs."""

    graph_optimization_level: GraphOptimizationLevel = GraphOptimizationLevel.ORT_ENABLE_ALL
    execution_mode: ExecutionMode = ExecutionMode.ORT_SEQUENTIAL
    intra_op_num_threads: int = 0
    inter_op_num_threads: int = 0
    log_severity_level: int = -1
    enable_cpu_mem_arena: bool = True
    enable_mem_pattern: bool = True

    def add_session_config_entry(self, key: str, value: str) -> None:
        """Accepted, with no effect."""


@dataclass
class RunOptions:
    """Accepted, with no effect."""

    log_severity_level: int = -1


def get_available_providers() -> list[str]:
    """The one provider that there is."""
    return [PROVIDER]


def set_default_logger_severity(severity: int) -> None:
    """Accepted, with no effect: this package logs nothing."""


def get_device() -> str:
    """The kind of device that this package is built for."""
    return "GPU"
