"""From a port's type to other libraries' types."""

import importlib
from typing import Any

from kernsmith._arrays import NUMPY_NAMES, ONNX_CODES, numpy_type, onnx_type_name

_SHORT_NAMES = {onnx_type_name(name): name for name in NUMPY_NAMES}


def _short_name(ort_type: str) -> str:
    if ort_type not in _SHORT_NAMES:
        raise ValueError(f"{ort_type} is no type of a tensor of numbers")
    return _SHORT_NAMES[ort_type]


class TypeHelper:
    @staticmethod
    def ort_type_to_numpy_type(ort_type: str) -> Any:
        return numpy_type(_short_name(ort_type)).type

    @staticmethod
    def ort_type_to_torch_type(ort_type: str) -> Any:
        return getattr(importlib.import_module("torch"), NUMPY_NAMES[_short_name(ort_type)])

    @staticmethod
    def ort_type_to_onnx_type(ort_type: str) -> int:
        return ONNX_CODES[_short_name(ort_type)]
