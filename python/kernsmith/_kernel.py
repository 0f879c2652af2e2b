"""A template to call."""

import functools
import operator
from collections import deque
from collections.abc import Mapping, Sequence
from typing import Any, SupportsIndex, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from . import _native
from ._arrays import Array, DeviceArray, from_native, numpy_type, short_name, to_native
from ._devices import open_device
from ._errors import InvalidArgument
from ._session import Path
from ._shader import Shader, context_text

Counts: TypeAlias = SupportsIndex | Sequence[SupportsIndex]
Output: TypeAlias = tuple[Counts, DTypeLike] | DeviceArray
Type: TypeAlias = tuple[str, tuple[int, ...]]
Spare: TypeAlias = tuple[Type, _native.DeviceTensor]

# The outputs of this many calls are kept for later ones once they are dropped, since a driver is slow to allocate.
SPARE_CALLS = 2


class Kernel:
    """A GLSL template that is called on arrays, with no `ops.def` and no graph. Threads may share it.

    It is compiled for each new combination of types, shapes and grid. In a session's `ops`, it is the op of its name.

    Args:
        source: The template's text.
        inputs: "x" takes any array, "x: f32|f16" those types, and "x: float[M, 4]" such a shape too.
        outputs: "y" is like the first input, unless a call says otherwise. "y: x.type[M, 2 * N]" has expressions.
        ctx: More values for the template. Integers with capital names are constants in GLSL too.
        name: Its name in errors, and as an op.
        threads: An expression for the number of threads, where a call gives none. By default, one for each element of
            the first output.
        groups: Instead, one for the number of workgroups, or a list of up to three.
        entry: More keys of its entry in `ops.def`, as TOML.
        debug: Runs each call under the sanitiser first, and prints what `ks_print` is given.
        device: As for a session.
        loader: As for a session.
    """

    def __init__(
        self,
        source: str,
        inputs: Sequence[str] = ("x",),
        outputs: Sequence[str] = ("y",),
        ctx: Mapping[str, Any] | None = None,
        *,
        name: str = "kernel",
        threads: str | int | None = None,
        groups: str | int | Sequence[str | int] | None = None,
        entry: str = "",
        debug: bool = False,
        device: int | str = "",
        loader: Path | None = None,
    ) -> None:
        if not isinstance(source, str):
            raise TypeError(f"source is a template's text, not {type(source).__name__}")
        for noun, declared in (("inputs", inputs), ("outputs", outputs)):
            if not isinstance(declared, list | tuple):
                raise TypeError(f'{noun} is a list such as ["x", "w: f32[N]"], not {declared!r}')
        _check_one_grid(threads, groups)
        if isinstance(groups, list | tuple):
            groups = f"[{', '.join(map(str, groups))}]"
        definition = {
            "source": source,
            "name": name,
            "inputs": inputs,
            "outputs": outputs,
            "context": context_text(ctx),
            "threads": None if threads is None else str(threads),
            "groups": None if groups is None else str(groups),
            "entry": entry,
            "print": print if debug else None,
        }
        self._start(definition, open_device(device, loader))

    def _start(self, definition: dict[str, Any], device: _native.Device) -> None:
        self.name: str = definition["name"]
        self._definition, self._device, self._kernel = definition, device, _native.Kernel(definition, device)
        self._spares: deque[Spare] = deque(maxlen=SPARE_CALLS * len(definition["outputs"]))

    def __getstate__(self) -> dict[str, Any]:
        return self._definition

    def __setstate__(self, definition: dict[str, Any]) -> None:
        """A pickle names no device, since it may be opened on another machine."""
        self._start(definition, open_device())

    def __call__(
        self,
        *inputs: ArrayLike | DeviceArray,
        out: Sequence[Output] | None = None,
        threads: SupportsIndex | None = None,
        groups: Counts | None = None,
    ) -> list[Any]:
        """Runs the kernel, and returns its outputs: DeviceArrays if any input or output is one, and else NumPy arrays.

        Args:
            inputs: Arrays in the order of `inputs`. Python's own numbers are taken as 32 bits.
            out: For each output, its shape and its type, or a DeviceArray to write, which may be an input too.
            threads: At least this many threads run, in whole workgroups.
            groups: Instead, the number of workgroups, or up to three.
        """
        call = _call(out, threads, groups)
        if not any(isinstance(array, DeviceArray) for array in (*inputs, *(out or ()))):
            return [from_native(*output) for output in self._kernel.call([_input(it) for it in inputs], call)]

        types = call[0] or [(dtype, tuple(shape)) for dtype, shape in self._kernel.output_types(_types(inputs), call)]
        given = zip(out or types, types, strict=True)
        outputs = [output if isinstance(output, DeviceArray) else self._allocate(ty) for output, ty in given]
        positions = {id(output): position for position, output in enumerate(outputs)}
        if len(positions) < len(outputs):
            raise InvalidArgument("one DeviceArray is given for two outputs")
        natives = [positions[id(array)] if id(array) in positions else _input(array) for array in inputs]
        self._kernel.call_into(natives, [output._tensor for output in outputs], call)
        return outputs

    def time(
        self,
        *inputs: ArrayLike | DeviceArray,
        out: Sequence[Output] | None = None,
        threads: SupportsIndex | None = None,
        groups: Counts | None = None,
    ) -> float:
        """The seconds that the kernel alone takes on the device in such a call, with its caches emptied first."""
        return self._kernel.time([_input(array) for array in inputs], _call(out, threads, groups))

    def shader(
        self,
        *inputs: ArrayLike | DeviceArray,
        out: Sequence[Output] | None = None,
        threads: SupportsIndex | None = None,
        groups: Counts | None = None,
    ) -> Shader:
        """What such a call runs: its GLSL, its SPIR-V and its launch."""
        return Shader.of(self._kernel.shader(_types(inputs), _call(out, threads, groups)))

    def to_device(self, array: ArrayLike) -> DeviceArray:
        """Copies an array to this kernel's device."""
        return DeviceArray(self._device, _as_array(array))

    def __repr__(self) -> str:
        return f"Kernel(name={self.name!r})"

    def _allocate(self, ty: Type) -> DeviceArray:
        # Taking and appending are each atomic, which a search would not be.
        for _ in range(len(self._spares)):
            try:
                spare = self._spares.popleft()
            except IndexError:
                break
            if spare[0] == ty:
                return _Recycled(self, spare)
            self._spares.append(spare)
        return _Recycled(self, (ty, self._kernel.zeros(*ty)))


class _Recycled(DeviceArray):
    """An output, whose memory goes back to its kernel."""

    def __init__(self, kernel: Kernel, spare: Spare) -> None:
        (dtype, self.shape), self._tensor = spare
        self.dtype, self._device, self._spare, self._spares = _dtype(dtype), kernel._device, spare, kernel._spares

    def __copy__(self) -> "_Recycled":
        # Two that shared one tensor would each give it back.
        return self

    def __del__(self) -> None:
        self._spares.append(self._spare)


_dtype = functools.cache(numpy_type)
_type_name = functools.cache(short_name)


def _as_array(value: ArrayLike) -> Array:
    array = np.asarray(value)
    _type_name(array.dtype)
    if hasattr(value, "dtype") or array.dtype not in (np.float64, np.int64):
        return array
    return np.asarray(value, np.float32 if array.dtype == np.float64 else np.int32)


def _input(array: ArrayLike | DeviceArray) -> Any:
    return array._tensor if isinstance(array, DeviceArray) else to_native(_as_array(array))


def _types(inputs: Sequence[ArrayLike | DeviceArray]) -> list[Type]:
    arrays = [array if isinstance(array, DeviceArray) else _as_array(array) for array in inputs]
    return [(_type_name(array.dtype), array.shape) for array in arrays]


def _counts(given: Any, noun: str) -> tuple[int, ...]:
    try:
        counts = tuple(map(operator.index, given if isinstance(given, tuple | list) else [given]))
    except TypeError:
        raise TypeError(f"{noun} must be whole numbers, not {given!r}") from None
    if not all(0 <= count < 2**63 for count in counts):
        raise InvalidArgument(f"{noun} must be from 0 to 2**63 - 1, not {given!r}")
    return counts


def _output_type(output: Output) -> Type:
    if isinstance(output, DeviceArray):
        return _type_name(output.dtype), output.shape
    if not isinstance(output, tuple | list) or len(output) != 2 or isinstance(output[1], int):
        raise TypeError(f"each item of out is (shape, dtype) or a DeviceArray, not {type(output).__name__}")
    return _type_name(np.dtype(output[1])), _counts(output[0], "an output's sizes")


def _check_one_grid(threads: object, groups: object) -> None:
    if threads is not None and groups is not None:
        raise InvalidArgument("give threads or groups, not both")


def _call(
    out: Sequence[Output] | None, threads: SupportsIndex | None, groups: Counts | None
) -> tuple[list[Type], int | None, tuple[int, ...] | None]:
    _check_one_grid(threads, groups)
    if not isinstance(out, list | tuple | None):
        raise TypeError(f"out is a list with an item for each output, not {type(out).__name__}")
    if isinstance(threads, list | tuple):
        raise TypeError("threads is one number; groups takes up to three")
    return (
        [_output_type(output) for output in out or ()],
        None if threads is None else _counts(threads, "threads")[0],
        None if groups is None else _counts(groups, "groups"),
    )
