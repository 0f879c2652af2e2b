"""NumPy's arrays, to and from the native half."""

import importlib
import math
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from . import _native
from ._errors import InvalidArgument

Array: TypeAlias = NDArray[Any]

NUMPY_NAMES = {
    "bool": "bool",
    "bf16": "bfloat16",
    **{f"f{bits}": f"float{bits}" for bits in (16, 32, 64)},
    **{f"i{bits}": f"int{bits}" for bits in (8, 16, 32, 64)},
    **{f"u{bits}": f"uint{bits}" for bits in (8, 16, 32, 64)},
}
ONNX_CODES = {
    "f32": 1,
    "u8": 2,
    "i8": 3,
    "u16": 4,
    "i16": 5,
    "i32": 6,
    "i64": 7,
    "bool": 9,
    "f16": 10,
    "f64": 11,
    "u32": 12,
    "u64": 13,
    "bf16": 16,
}


def short_name(dtype: np.dtype[Any]) -> str:
    for name, numpy_name in NUMPY_NAMES.items():
        if numpy_name == dtype.name:
            return name
    raise InvalidArgument(f"a tensor holds numbers, not {dtype}")


def onnx_type_name(name: str | None) -> str:
    element = {"f32": "float", "f64": "double", None: "undefined"}.get(name) or NUMPY_NAMES[str(name)]
    return f"tensor({element})"


def numpy_type(name: str) -> np.dtype[Any]:
    if name == "bf16":
        # NumPy knows bfloat16 once this is imported.
        importlib.import_module("ml_dtypes")
    return np.dtype(NUMPY_NAMES[name])


def to_native(array: Array) -> tuple[str, tuple[int, ...], bytes]:
    """The elements in row-major order, whatever the array's strides and byte order."""
    if not array.dtype.isnative:
        array = array.astype(array.dtype.newbyteorder("="))
    return array.dtype.name, array.shape, array.tobytes()


def from_native(name: str, shape: list[int], elements: bytearray) -> Array:
    return np.frombuffer(elements, numpy_type(name)).reshape(shape)


class DeviceArray:
    """An array that stays in device memory. The `to_device` of a session or of a kernel makes one."""

    def __init__(self, device: _native.Device, array: Array | _native.DeviceTensor) -> None:
        self._device = device
        self._tensor = array if isinstance(array, _native.DeviceTensor) else device.upload(to_native(array))
        name, shape = self._tensor.type()
        self.shape: tuple[int, ...] = tuple(shape)
        self.dtype: np.dtype[Any] = numpy_type(name)

    def _replace(self, array: Array) -> None:
        self._tensor = self._device.upload(to_native(array))

    @property
    def size(self) -> int:
        """The number of elements."""
        return math.prod(self.shape)

    @property
    def ndim(self) -> int:
        """The number of axes."""
        return len(self.shape)

    def numpy(self) -> Array:
        """Copies the elements to the host."""
        return from_native(*self._tensor.download())

    def __repr__(self) -> str:
        return f"DeviceArray(shape={self.shape}, dtype={self.dtype})"
