"""Choosing a device."""

import functools
import os
from dataclasses import dataclass

from . import _native
from ._errors import Failure


@dataclass(frozen=True)
class DeviceInfo:
    """A Vulkan device. `device=` takes its index."""

    index: int
    name: str
    is_gpu: bool


def devices(loader: str | os.PathLike[str] | None = None) -> list[DeviceInfo]:
    """This machine's devices."""
    listed = _native.devices(None if loader is None else os.fspath(loader))
    return [DeviceInfo(index, *device) for index, device in enumerate(listed)]


def open_device(index_or_name: int | str = "", loader: str | os.PathLike[str] | None = None) -> _native.Device:
    """With no choice, the device that KERNSMITH_DEVICE names, or else the best."""
    choice = str(index_or_name) or os.environ.get("KERNSMITH_DEVICE", "")
    return _shared_device(choice, None if loader is None else os.fspath(loader))


@functools.cache
def _shared_device(index_or_name: str, loader: str | None) -> _native.Device:
    """Sessions that name a device alike share its weights, pipelines and arrays."""
    return _native.Device(index_or_name, loader)


def choice_for_id(device_id: int | str) -> int | str:
    """What `device=` takes for one of ONNX Runtime's ids, which count GPUs. 0 is the default device."""
    if int(device_id) == 0:
        return ""
    gpus = [device for device in devices() if device.is_gpu]
    if not 0 < int(device_id) < len(gpus):
        raise Failure(f"no GPU has the device_id {device_id}; the GPUs are {[gpu.name for gpu in gpus]}")
    return gpus[int(device_id)].index
