"""Writes custom_ops.onnx, which uses the ops in examples/ops, with its inputs and NumPy's outputs."""

from pathlib import Path

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import TensorProto, helper, numpy_helper

HERE = Path(__file__).parent
ROWS, COLS, BINS = 6, 48, 8
Floats = NDArray[np.float32]


def rms_norm(x: Floats, gain: Floats, eps: float) -> Floats:
    return np.asarray(x / np.sqrt(np.mean(x * x, axis=-1, keepdims=True) + eps) * gain, np.float32)


def histogram(x: Floats, bins: int) -> NDArray[np.int32]:
    places = np.minimum((np.abs(x) / np.abs(x).max() * bins).astype(np.int64), bins - 1)
    return np.bincount(places.ravel(), minlength=bins).astype(np.int32)


def main() -> None:
    random = np.random.default_rng(1)
    x = random.standard_normal((ROWS, COLS), np.float32)
    w = random.standard_normal((COLS, COLS), np.float32) / 8
    gain = random.standard_normal(COLS, np.float32)
    constants = {"w": w, "gain": gain, "two": np.float32(2), "eps": np.float32(1e-3)}

    def node(op: str, inputs: str, outputs: str, **attrs: float | list[int]) -> onnx.NodeProto:
        domain, _, kind = op.rpartition(".")
        made = helper.make_node(kind, inputs.split(), outputs.split(), outputs.split()[0], domain=domain)
        made.attribute.extend(helper.make_attribute(name, value) for name, value in attrs.items())
        return made

    nodes = [
        node("MatMul", "x w", "product"),
        node("acme.SquaredRelu", "product", "hidden"),
        node("acme.AddRmsNorm", "hidden x gain", "normed stream", eps=1e-5),
        node("Tanh", "normed", "update"),
        # The same op, as PyTorch exports it.
        node("Add", "stream update", "total"),
        node("Pow", "total two", "square"),
        node("ReduceMean", "square", "mean", axes=[-1]),
        node("Add", "mean eps", "shifted"),
        node("Sqrt", "shifted", "root"),
        node("Reciprocal", "root", "inverse"),
        node("Mul", "total inverse", "unit"),
        node("Mul", "gain unit", "y"),
        node("acme.Histogram", "total", "counts", bins=BINS),
    ]
    port = helper.make_tensor_value_info
    graph = helper.make_graph(
        nodes,
        "custom_ops",
        [port("x", TensorProto.FLOAT, x.shape)],
        [port("y", TensorProto.FLOAT, x.shape), port("counts", TensorProto.INT32, [BINS])],
        [numpy_helper.from_array(np.asarray(value), name) for name, value in constants.items()],
    )
    opsets = [helper.make_opsetid("", 17), helper.make_opsetid("acme", 1)]
    onnx.save(helper.make_model(graph, opset_imports=opsets), HERE / "custom_ops.onnx")

    stream = np.maximum(x @ w, 0) ** 2 + x
    total = stream + np.tanh(rms_norm(stream, gain, 1e-5))
    np.savez(HERE / "custom_ops.inputs.npz", x=x)
    np.savez(HERE / "custom_ops.expected.npz", y=rms_norm(total, gain, 1e-3), counts=histogram(total, BINS))
    sample = random.standard_normal((3, 257), np.float32)
    np.savez(HERE / "ops/histogram/reference.npz", x=sample, counts=histogram(sample, 16))


if __name__ == "__main__":
    main()
