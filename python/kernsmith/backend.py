"""An `onnx.backend`. It needs the onnx package."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import onnx
from onnx.backend import base

from ._session import InferenceSession


class BackendRep(base.BackendRep):  # type: ignore[misc, unused-ignore]
    """A model that is ready to run."""

    def __init__(self, session: InferenceSession) -> None:
        self.session = session

    def run(self, inputs: Any, **kwargs: Any) -> tuple[Any, ...]:
        """Runs on a dict of inputs, a list of them in the model's order, or one array."""
        if not isinstance(inputs, Mapping):
            names = [port.name for port in self.session.get_inputs()]
            values = inputs if isinstance(inputs, Sequence) else [inputs]
            if len(values) != len(names):
                raise ValueError(f"the model takes the inputs {names}, and {len(values)} were given")
            inputs = dict(zip(names, values))
        outputs = base.namedtupledict("Outputs", [port.name for port in self.session.get_outputs()])
        results: tuple[Any, ...] = outputs(*self.session.run(None, inputs, **kwargs))
        return results


class Backend(base.Backend):  # type: ignore[misc, unused-ignore]
    """Runs on the best Vulkan device. ONNX's devices are "CPU" and "CUDA"; "CPU" is the one for arrays on the host."""

    @classmethod
    def supports_device(cls, device: str) -> bool:
        return device.partition(":")[0] == "CPU"

    @classmethod
    def prepare(cls, model: onnx.ModelProto, device: str = "CPU", **kwargs: Any) -> BackendRep:
        """Takes the keyword arguments of InferenceSession."""
        if not cls.supports_device(device):
            raise ValueError(f'the device is "CPU", not {device!r}')
        # ONNX's own test runner passes its tolerances along.
        settings = {key: value for key, value in kwargs.items() if key not in ("rtol", "atol")}
        return BackendRep(InferenceSession(model.SerializeToString(), **settings))

    @classmethod
    def run_node(
        cls, node: onnx.NodeProto, inputs: Any, device: str = "CPU", outputs_info: Any = None, **kwargs: Any
    ) -> tuple[Any, ...]:
        """Runs one node on a list of inputs, with the newest opset unless `opset_version` is given."""
        helper = onnx.helper
        feed = {name: np.asarray(value) for name, value in zip(filter(None, node.input), inputs, strict=True)}
        declared = [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(value.dtype), value.shape)
            for name, value in feed.items()
        ]
        outputs = [helper.make_empty_tensor_value_info(name) for name in node.output if name]
        opsets = {node.domain: 1, "": kwargs.pop("opset_version", onnx.defs.onnx_opset_version())}
        model = helper.make_model(
            helper.make_graph([node], "node", declared, outputs),
            opset_imports=[helper.make_opsetid(domain, version) for domain, version in opsets.items()],
        )
        return cls.prepare(model, device, **kwargs).run(feed)


is_compatible = Backend.is_compatible
prepare = Backend.prepare
run_model = Backend.run_model
run_node = Backend.run_node
supports_device = Backend.supports_device
