"""ONNX Runtime's tensors, on the host or on a device."""

from __future__ import annotations

import ctypes
import math
import weakref
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from ._arrays import ONNX_CODES, Array, DeviceArray, numpy_type, onnx_type_name, short_name
from ._devices import choice_for_id, open_device
from ._errors import InvalidArgument, Unsupported

# Vulkan's memory has no address that Python could use, so `data_ptr` gives a key of this.
_BY_POINTER: weakref.WeakValueDictionary[int, OrtValue] = weakref.WeakValueDictionary()


def element_type_of(element_type: DTypeLike | int) -> np.dtype[Any]:
    """NumPy's type, for one of its own or for ONNX's code."""
    if not isinstance(element_type, int):
        return np.dtype(element_type)
    for name, code in ONNX_CODES.items():
        if code == element_type:
            return numpy_type(name)
    raise Unsupported(f"ONNX's element type {element_type} is not supported")


class OrtValue:
    """A tensor. With any `device_type` but "cpu", such as "vulkan" or "cuda", it stays in the Vulkan device's memory."""

    def __init__(self, array: Array | DeviceArray, device_type: str = "cpu") -> None:
        self._array = array
        self._device_type = device_type.lower()

    @classmethod
    def ortvalue_from_numpy(cls, numpy_obj: Array, device_type: str = "cpu", device_id: int = 0) -> OrtValue:
        """On the host it shares the array's memory, and on a device it is a copy."""
        short_name(numpy_obj.dtype)
        if device_type.lower() == "cpu":
            return cls(numpy_obj)
        return cls(DeviceArray(open_device(choice_for_id(device_id)), numpy_obj), device_type)

    @classmethod
    def ortvalue_from_numpy_with_onnx_type(cls, data: Array, onnx_element_type: int) -> OrtValue:
        """The array's bytes, as elements of another type."""
        return cls(data.view(element_type_of(onnx_element_type)))

    @classmethod
    def ortvalue_from_shape_and_type(
        cls, shape: Sequence[int], element_type: DTypeLike | int, device_type: str = "cpu", device_id: int = 0
    ) -> OrtValue:
        """It holds zeros."""
        return cls.ortvalue_from_numpy(np.zeros(shape, element_type_of(element_type)), device_type, device_id)

    @classmethod
    def from_dlpack(cls, data: Any) -> OrtValue:
        """Shares the memory of another library's tensor on the host."""
        return cls(np.from_dlpack(data))

    @classmethod
    def _at(cls, pointer: int, device_type: str, element_type: DTypeLike | int, shape: Sequence[int]) -> OrtValue:
        """The tensor that a caller's pointer stands for."""
        dtype, shape = element_type_of(element_type), tuple(shape)
        if device_type.lower() != "cpu":
            value = _BY_POINTER.get(pointer)
            if value is None:
                raise Unsupported(
                    f"a Vulkan device cannot reach {device_type} memory; bind an OrtValue, or host memory"
                )
            if (value._array.dtype, value._array.shape) != (dtype, shape):
                raise InvalidArgument(f"the pointer is that of {value._array!r}, not of {dtype} of shape {shape}")
            return value
        size = math.prod(shape) * dtype.itemsize
        if size and not pointer:
            raise InvalidArgument("the pointer is null")
        memory = memoryview((ctypes.c_char * size).from_address(pointer) if size else bytearray())
        return cls(np.frombuffer(memory, dtype).reshape(shape))

    def numpy(self) -> Array:
        """On the host this is the tensor's own memory, and from a device it is a copy."""
        return self._array.numpy() if isinstance(self._array, DeviceArray) else self._array

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> Array:
        return np.array(self.numpy(), dtype) if copy else np.asarray(self.numpy(), dtype)

    def update_inplace(self, data: ArrayLike | OrtValue) -> None:
        """Replaces the elements with those of an array of the same type and shape."""
        new, old = np.asarray(data), self._array
        if (new.dtype, new.shape) != (old.dtype, old.shape):
            raise InvalidArgument(f"{new.dtype} of shape {new.shape} cannot replace {old.dtype} of shape {old.shape}")
        if isinstance(old, DeviceArray):
            old._replace(new)
        elif old.size:
            old[...] = new

    def data_ptr(self) -> int:
        """The address on the host. For a device, a number that only `IOBinding` understands."""
        if isinstance(self._array, DeviceArray):
            _BY_POINTER[id(self)] = self
            return id(self)
        if not self._array.flags.c_contiguous:
            raise InvalidArgument("the array is not contiguous, so no pointer describes it")
        return int(self._array.ctypes.data)

    def device_name(self) -> str:
        return self._device_type

    def shape(self) -> list[int]:
        return list(self._array.shape)

    def data_type(self) -> str:
        return onnx_type_name(short_name(self._array.dtype))

    def element_type(self) -> int:
        return ONNX_CODES[short_name(self._array.dtype)]

    def tensor_size_in_bytes(self) -> int:
        return math.prod(self._array.shape) * self._array.dtype.itemsize

    def has_value(self) -> bool:
        return True

    def is_tensor(self) -> bool:
        return True

    def is_sparse_tensor(self) -> bool:
        return False

    def is_tensor_sequence(self) -> bool:
        return False
