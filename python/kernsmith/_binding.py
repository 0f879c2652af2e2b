"""Inputs and outputs that stay bound from one run to the next."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from numpy.typing import DTypeLike

from ._arrays import Array, DeviceArray
from ._errors import Failure, InvalidArgument
from ._values import OrtValue

if TYPE_CHECKING:
    from ._session import InferenceSession


class IOBinding:
    """What `InferenceSession.run_with_iobinding` reads and writes. Tensors on the device stay there."""

    def __init__(self, session: InferenceSession) -> None:
        self._session = session
        self._inputs: dict[str, OrtValue] = {}
        # Each has its tensor, or else the kind of device on which each run makes a new one.
        self._outputs: dict[str, OrtValue | str] = {}
        self._results: list[OrtValue] = []

    def bind_ortvalue_input(self, name: str, ortvalue: OrtValue) -> None:
        ports = self._session.get_inputs() + self._session.get_overridable_initializers()
        if all(port.name != name for port in ports):
            raise Failure(f"there is no input {name!r}; the inputs are {[port.name for port in ports]}")
        self._inputs[name] = ortvalue

    def bind_cpu_input(self, name: str, arr_on_cpu: Array) -> None:
        self.bind_ortvalue_input(name, OrtValue.ortvalue_from_numpy(arr_on_cpu))

    def bind_input(
        self,
        name: str,
        device_type: str,
        device_id: int,
        element_type: DTypeLike | int,
        shape: Sequence[int],
        buffer_ptr: int,
    ) -> None:
        """`buffer_ptr` is an address on the host, which must stay valid, or the `data_ptr` of an OrtValue."""
        self.bind_ortvalue_input(name, OrtValue._at(buffer_ptr, device_type, element_type, shape))

    def bind_ortvalue_output(self, name: str, ortvalue: OrtValue) -> None:
        self._outputs[name] = ortvalue

    def bind_output(
        self,
        name: str,
        device_type: str = "cpu",
        device_id: int = 0,
        element_type: DTypeLike | int | None = None,
        shape: Sequence[int] | None = None,
        buffer_ptr: int | None = None,
    ) -> None:
        """With no `buffer_ptr`, each run makes a new tensor of whatever shape it needs, on the session's device."""
        if buffer_ptr is None:
            self._outputs[name] = device_type.lower()
        elif element_type is None or shape is None:
            raise InvalidArgument("a `buffer_ptr` needs an `element_type` and a `shape`")
        else:
            self._outputs[name] = OrtValue._at(buffer_ptr, device_type, element_type, shape)

    def get_outputs(self) -> list[OrtValue]:
        """The last run's outputs, in the order in which they were bound."""
        return list(self._results)

    def copy_outputs_to_cpu(self) -> list[Array]:
        return [value.numpy().copy() for value in self._results]

    def clear_binding_inputs(self) -> None:
        self._inputs.clear()

    def clear_binding_outputs(self) -> None:
        self._outputs.clear()
        self._results.clear()

    def synchronize_inputs(self) -> None:
        """There is never anything to wait for."""

    def synchronize_outputs(self) -> None:
        """There is never anything to wait for."""

    def _run(self, session: InferenceSession) -> None:
        if not self._outputs:
            raise Failure("no output is bound")
        into, kept = {}, []
        for name, place in self._outputs.items():
            if isinstance(place, str):
                if place != "cpu":
                    kept.append(name)
            elif isinstance(place._array, DeviceArray) and place._array._device is session._opened.device:
                into[name] = place._array
        arrays = session._run(list(self._outputs), self._inputs, into, kept)
        results = []
        for (name, place), array in zip(self._outputs.items(), arrays, strict=True):
            if not isinstance(place, str) and name not in into:
                place.update_inplace(array)
            results.append(OrtValue(array, place) if isinstance(place, str) else place)
        self._results = results
