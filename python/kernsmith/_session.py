"""Running models."""

import functools
import os
from collections.abc import Mapping, Sequence
from typing import Any, Literal, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from . import _native
from ._arrays import NUMPY_NAMES, Array, DeviceArray, from_native, numpy_type, to_native
from ._onnxruntime import PROVIDER, NodeArg, RunOptions, SessionOptions, describe

Path: TypeAlias = str | os.PathLike[str]


@functools.cache
def _open_device(index_or_name: str, loader: str | None) -> _native.Device:
    """Sessions that name a device alike share its weights, pipelines and arrays."""
    return _native.Device(index_or_name, loader)


def folders(ops: Path | Sequence[Path]) -> list[str]:
    return [os.fspath(folder) for folder in ([ops] if isinstance(ops, str | os.PathLike) else ops)]


class InferenceSession:
    """An ONNX model, a JSON graph or a `.ksm` module, ready to run. Threads may share it.

    `sess_options`, `providers` and `provider_options` are accepted for ONNX Runtime's sake, and have no effect.

    Args:
        path_or_bytes: The file, or its contents.
        device: A device's index, or part of its name. By default, the best.
        loader: The Vulkan loader's library, in place of the system's.
        precision: "f16" stores f32 weights and activations as f16, and uses the matrix units.
        keep_f32: With "f16", patterns for the names or ops of nodes that stay f32.
        ops: Folders of ops and templates that add to, or replace, the built-in ones.
        tuning: A file from `kernsmith tune`.
        cached_shapes: How many shapes of input are kept ready.
        memory_budget: The most bytes of scratch, and of buffers for inputs and outputs.
        seed: As for `set_seed`.
    """

    def __init__(
        self,
        path_or_bytes: Path | bytes,
        sess_options: SessionOptions | None = None,
        providers: Sequence[str | tuple[str, Mapping[str, Any]]] | None = None,
        provider_options: Sequence[Mapping[str, Any]] | None = None,
        *,
        device: int | str = "",
        loader: Path | None = None,
        precision: Literal["f32", "f16"] = "f32",
        keep_f32: str | Sequence[str] = (),
        ops: Path | Sequence[Path] = (),
        tuning: Path | None = None,
        cached_shapes: int = 64,
        memory_budget: int | None = None,
        seed: int | None = None,
    ) -> None:
        if precision not in ("f32", "f16"):
            raise ValueError(f'precision is "f32" or "f16", not {precision!r}')
        if not isinstance(cached_shapes, int) or cached_shapes < 1:
            raise ValueError(f"cached_shapes is a count of 1 or more, not {cached_shapes!r}")
        if memory_budget is not None and not (isinstance(memory_budget, int) and 0 <= memory_budget < 2**64):
            raise ValueError(f"memory_budget is a count of bytes, not {memory_budget!r}")
        source = path_or_bytes if isinstance(path_or_bytes, bytes) else os.fspath(path_or_bytes)
        settings = {
            "half": precision == "f16",
            "keep_f32": [keep_f32] if isinstance(keep_f32, str) else list(keep_f32),
            "ops": folders(ops),
            "tuning": tuning,
            "cached_shapes": cached_shapes,
            "memory_budget": memory_budget,
        }
        self._device = _open_device(str(device), None if loader is None else os.fspath(loader))
        self._session = _native.Session(source, self._device, settings)
        self._input_types = {name: dtype for name, dtype, _ in self._session.inputs()}
        self._output_names = [name for name, _, _ in self._session.outputs()]
        if seed is not None:
            self.set_seed(seed)

    def set_seed(self, seed: int) -> None:
        """Starts the random numbers of later runs from `seed`. Until then, they differ from one session to the next."""
        if not isinstance(seed, int | np.integer) or not 0 <= int(seed) < 2**64:
            raise ValueError(f"a seed is an integer from 0 to 2**64 - 1, not {seed!r}")
        self._session.set_seed(int(seed))

    def get_inputs(self) -> list[NodeArg]:
        """The inputs that a run takes."""
        return [describe(*port) for port in self._session.inputs()]

    def get_outputs(self) -> list[NodeArg]:
        """The outputs that a run gives."""
        return [describe(*port) for port in self._session.outputs()]

    def get_providers(self) -> list[str]:
        """The one provider that there is."""
        return [PROVIDER]

    def to_device(self, array: ArrayLike) -> DeviceArray:
        """Copies an array to this session's device."""
        return DeviceArray(self._device, np.asarray(array))

    def run(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, ArrayLike | DeviceArray],
        run_options: RunOptions | None = None,
        *,
        into: Mapping[str, DeviceArray] | None = None,
    ) -> list[Any]:
        """Runs the model, and returns the outputs of these names, or else all of them, as NumPy arrays.

        An output that `into` names is written to its DeviceArray, which stands for it in the result. That array may
        also be one of the inputs, as for a key-value cache.
        """
        names, into = output_names or self._output_names, into or {}
        if isinstance(names, str) or not isinstance(input_feed, Mapping):
            raise TypeError("run takes a list of output names or None, and then a dict of inputs by name")
        for name in names:
            if name not in self._output_names:
                raise ValueError(f"there is no output {name!r}; the outputs are {self._output_names}")

        on_host, read = [], {}
        for name, value in input_feed.items():
            if isinstance(value, DeviceArray):
                read[name] = value._tensor
            else:
                on_host.append((name, to_native(self._as_array(name, value))))
        written: list[tuple[str, str | None, _native.DeviceTensor]] = []
        for name, array in into.items():
            if not isinstance(array, DeviceArray):
                raise TypeError(f"into[{name!r}] must be a DeviceArray, from to_device")
            replaced = [source for source, tensor in read.items() if tensor is array._tensor]
            if len(replaced) > 1 or any(tensor is array._tensor for _, _, tensor in written):
                raise ValueError(f"the array for the output {name!r} may stand for one input and no other output")
            written.append((name, replaced[0] if replaced else None, array._tensor))
            read = {source: tensor for source, tensor in read.items() if source not in replaced}

        outputs = self._session.run(on_host, list(read.items()), written)
        return [into[name] if name in into else from_native(*outputs[name]) for name in names]

    def _as_array(self, name: str, value: ArrayLike) -> Array:
        """An array keeps its type. Python's own numbers take the input's, unless that would cut them short."""
        array, dtype = np.asarray(value), self._input_types.get(name)
        if array.dtype.name not in NUMPY_NAMES.values():
            expected = NUMPY_NAMES[dtype] if dtype else "numbers"
            raise ValueError(f"input {name!r} holds {array.dtype} where an array of {expected} is expected")
        if dtype and not hasattr(value, "dtype"):
            converted = array.astype(numpy_type(dtype))
            if "f" in dtype or np.array_equal(converted, array):
                return converted
        return array
