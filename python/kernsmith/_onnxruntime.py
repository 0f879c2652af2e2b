"""The names that scripts for ONNX Runtime use around a session."""

import enum
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import numpy as np

from ._arrays import Array, onnx_type_name
from ._errors import InvalidArgument, Unsupported
from ._values import OrtValue

Providers: TypeAlias = Sequence[str | tuple[str, Mapping[str, Any]]]

PROVIDER = "VulkanExecutionProvider"
# Libraries ask for this one by default, and check that it is there. It too runs on the Vulkan device.
CPU_PROVIDER = "CPUExecutionProvider"
PROVIDER_OPTIONS = ("device_id", "device", "precision", "target")

# The entries of a session's configuration that change its results or its files, each with the value that does not.
# The others steer ONNX Runtime's own threads, memory and passes, or only permit less precision.
RESULT_CHANGING_ENTRIES = {
    "ep.context_enable": "0",
    "optimization.enable_cast_chain_elimination": "0",
    "optimization.enable_gelu_approximation": "0",
    "session.compile_only": "0",
    "session.enable_quant_qdq_cleanup": "0",
    "session.gqa_value_layout": "BNSH",
    "session.load_model_format": "ONNX",
    "session.save_model_format": "ONNX",
    "session.set_denormal_as_zero": "0",
}


@dataclass(frozen=True)
class NodeArg:
    """An input or output. A size is a number, a name, or None where it is free; an unknown rank is an empty shape."""

    name: str
    type: str
    shape: list[int | str | None]


def describe(name: str, dtype: str | None, shape: list[int | str | None] | None) -> NodeArg:
    return NodeArg(name, onnx_type_name(dtype), shape or [])


@dataclass(frozen=True)
class ModelMetadata:
    """What a model's file says of it. A JSON graph and a module say nothing."""

    producer_name: str = ""
    graph_name: str = ""
    domain: str = ""
    description: str = ""
    graph_description: str = ""
    version: int = 2**63 - 1
    custom_metadata_map: dict[str, str] = field(default_factory=dict)


class GraphOptimizationLevel(enum.IntEnum):
    """Accepted, with no effect."""

    ORT_DISABLE_ALL = 0
    ORT_ENABLE_BASIC = 1
    ORT_ENABLE_EXTENDED = 2
    ORT_ENABLE_LAYOUT = 3
    ORT_ENABLE_ALL = 99


class ExecutionMode(enum.IntEnum):
    """Accepted, with no effect."""

    ORT_SEQUENTIAL = 0
    ORT_PARALLEL = 1


class ExecutionOrder(enum.IntEnum):
    """Accepted, with no effect."""

    DEFAULT = 0
    PRIORITY_BASED = 1
    MEMORY_EFFICIENT = 2


@dataclass
class SessionOptions:
    """What would change a result is honoured or refused. The rest steers ONNX Runtime's own threads, passes and logs."""

    graph_optimization_level: GraphOptimizationLevel = GraphOptimizationLevel.ORT_ENABLE_ALL
    execution_mode: ExecutionMode = ExecutionMode.ORT_SEQUENTIAL
    intra_op_num_threads: int = 0
    inter_op_num_threads: int = 0
    log_severity_level: int = -1
    enable_cpu_mem_arena: bool = True
    enable_mem_pattern: bool = True
    enable_mem_reuse: bool = True
    enable_profiling: bool = False
    execution_order: ExecutionOrder = ExecutionOrder.DEFAULT
    log_verbosity_level: int = 0
    logid: str = ""
    optimized_model_filepath: str = ""
    profile_file_prefix: str = "onnxruntime_profile_"
    use_deterministic_compute: bool = False
    use_per_session_threads: bool = True

    def __post_init__(self) -> None:
        self._entries: dict[str, str] = {}
        self._dims_by_name: dict[str, int] = {}
        self._dims_by_denotation: dict[str, int] = {}
        self._initializers: dict[str, Array] = {}
        self._files: dict[str, bytes] = {}
        self._providers: list[tuple[str, Mapping[str, Any]]] = []

    def add_session_config_entry(self, key: str, value: str) -> None:
        """Refuses an entry that would change a result."""
        if RESULT_CHANGING_ENTRIES.get(key, value) != value:
            raise Unsupported(
                f"the entry {key!r} changes results or files, and can only be {RESULT_CHANGING_ENTRIES[key]!r}"
            )
        self._entries[key] = value

    def get_session_config_entry(self, key: str) -> str:
        return _entry(self._entries, key)

    def add_free_dimension_override_by_name(self, name: str, size: int) -> None:
        """Fixes the free dimension of this name, if the model has one."""
        self._dims_by_name[name] = _size(size)

    def add_free_dimension_override_by_denotation(self, denotation: str, size: int) -> None:
        """Fixes each free dimension that has this denotation, such as "DATA_BATCH"."""
        self._dims_by_denotation[denotation] = _size(size)

    def add_initializer(self, name: str, value: OrtValue) -> None:
        """Replaces the value of one of the model's initializers."""
        self._initializers[name] = np.array(value.numpy())

    def add_external_initializers(self, names: Sequence[str], values: Sequence[OrtValue]) -> None:
        """As `add_initializer`, for each. The files that the model names must still be there."""
        for name, value in zip(names, values, strict=True):
            self.add_initializer(name, value)

    def add_external_initializers_from_files_in_memory(
        self, names: Sequence[str], buffers: Sequence[Any], lengths: Sequence[int]
    ) -> None:
        """Gives the contents of all the files that the model names."""
        for name, buffer, length in zip(names, buffers, lengths, strict=True):
            self._files[name] = bytes(buffer)[:length]

    def add_provider(self, name: str, options: Mapping[str, Any]) -> None:
        self._providers.append((name, options))

    def has_providers(self) -> bool:
        return bool(self._providers)

    def register_custom_ops_library(self, path: str) -> None:
        raise Unsupported(f"{path} holds ops for ONNX Runtime's CPU provider; `ops=` adds a folder of ops")


@dataclass
class RunOptions:
    """Only `terminate` has an effect: a run that would start while it is set fails."""

    log_severity_level: int = -1
    log_verbosity_level: int = 0
    logid: str = ""
    only_execute_path_to_fetches: bool = False
    terminate: bool = False

    def __post_init__(self) -> None:
        self._entries: dict[str, str] = {}

    def add_run_config_entry(self, key: str, value: str) -> None:
        """No entry for a run changes its results."""
        self._entries[key] = value

    def get_run_config_entry(self, key: str) -> str:
        return _entry(self._entries, key)

    def add_active_adapter(self, adapter: object) -> None:
        raise Unsupported("LoRA adapters are not supported; feed their parameters as inputs")


def _entry(entries: Mapping[str, str], key: str) -> str:
    if key not in entries:
        raise RuntimeError(f"there is no entry {key!r}")
    return entries[key]


def _size(size: int) -> int:
    if not isinstance(size, int | np.integer) or size < 0:
        raise InvalidArgument(f"a size is an integer of 0 or more, not {size!r}")
    return int(size)


def chosen_by_providers(providers: Providers, options: Sequence[Mapping[str, Any]] | None) -> dict[str, str]:
    """The options of the one provider that there is. It stands in for any other, and takes its `device_id`."""
    if isinstance(providers, str) or options is not None and len(options) != len(providers):
        raise ValueError("`providers` is a list, and any `provider_options` a list of the same length")
    chosen: dict[str, str] = {}
    for position, provider in enumerate(providers):
        name, own = (provider, options[position] if options else {}) if isinstance(provider, str) else provider
        if not name.endswith("ExecutionProvider"):
            warnings.warn(f"{name!r} is no provider; the model runs on {PROVIDER}", stacklevel=3)
        if name == PROVIDER and (unknown := [key for key in own if key not in PROVIDER_OPTIONS]):
            raise InvalidArgument(f"{PROVIDER} has no option {unknown[0]!r}; its options are {PROVIDER_OPTIONS}")
        for key, value in own.items():
            if name == PROVIDER or key == "device_id":
                chosen.setdefault(key, str(value))
    return chosen


def get_available_providers() -> list[str]:
    """Both run on the Vulkan device."""
    return [PROVIDER, CPU_PROVIDER]


def get_device() -> str:
    """The kind of device that this package is built for."""
    return "GPU"


def set_default_logger_severity(severity: int) -> None:
    """Accepted, with no effect: this package logs nothing."""


def set_default_logger_verbosity(verbosity: int) -> None:
    """Accepted, with no effect: this package logs nothing."""


def disable_telemetry_events() -> None:
    """Accepted, with no effect: this package sends nothing."""


def enable_telemetry_events() -> None:
    """Accepted, with no effect: this package sends nothing."""


def preload_dlls(cuda: bool = True, cudnn: bool = True, msvc: bool = True, directory: str | None = None) -> None:
    """Accepted, with no effect: this package needs no library of CUDA's."""


get_all_providers = get_available_providers
