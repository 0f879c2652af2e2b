"""NumPy's arrays, to and from the native half."""

import importlib
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from . import _native

Array: TypeAlias = NDArray[Any]

NUMPY_NAMES = {
    "bool": "bool",
    "bf16": "bfloat16",
    **{f"f{bits}": f"float{bits}" for bits in (16, 32, 64)},
    **{f"i{bits}": f"int{bits}" for bits in (8, 16, 32, 64)},
    **{f"u{bits}": f"uint{bits}" for bits in (8, 16, 32, 64)},
}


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
    """An array that stays in device memory. `InferenceSession.to_device` makes one."""

    def __init__(self, device: _native.Device, array: Array) -> None:
        self._tensor = device.upload(to_native(array))
        self.shape: tuple[int, ...] = array.shape
        self.dtype: np.dtype[Any] = array.dtype.newbyteorder("=")

    def numpy(self) -> Array:
        """Copies the elements to the host."""
        return from_native(*self._tensor.download())

    def __repr__(self) -> str:
        return f"DeviceArray(shape={self.shape}, dtype={self.dtype})"
