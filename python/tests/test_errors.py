"""Errors say what to do in Python, and name no flag of the command line and no call of Rust's."""

import json
import unittest
from pathlib import Path
from typing import Any

import numpy as np

import kernsmith

ROOT = Path(__file__).parents[2]


def graph(inputs: dict[str, str], op: str, operands: list[str], **constants: Any) -> bytes:
    nodes = [{"op": op, "inputs": operands, "outputs": ["y"]}]
    return json.dumps({"inputs": inputs, "constants": constants, "nodes": nodes, "outputs": ["y"]}).encode()


class Hints(unittest.TestCase):
    def refusal(self, kind: type[Exception], model: bytes | Path, feed: dict[str, Any], **options: Any) -> str:
        with self.assertRaises(kind) as raised:
            kernsmith.InferenceSession(model, **options).run(None, feed)
        self.assertNotRegex(str(raised.exception), "--|::|`kernsmith ")
        return str(raised.exception)

    def test_a_missing_op(self) -> None:
        self.assertIn("`ops=`", self.refusal(NotImplementedError, graph({"x": "f32[2]"}, "Absent", ["x"]), {}))

    def test_a_bad_size_on_the_device_names_its_node(self) -> None:
        session = kernsmith.InferenceSession(graph({"x": "f32[2]", "n": "i64[1]"}, "Tile", ["x", "n"]))
        with self.assertRaisesRegex(ValueError, r'node "y" \(Tile\)'):
            session.run(None, {"x": [1, 2], "n": session.to_device(np.array([-1]))})
        (y,) = session.run(None, {"x": [1, 2], "n": session.to_device(np.array([2]))})
        np.testing.assert_array_equal(y, [1, 2, 1, 2])

    def test_a_shape_that_a_module_lacks(self) -> None:
        self.assertIn("open the model itself", self.refusal(ValueError, ROOT / "examples/embed/model.ksm", {"x": [1]}))

    def test_an_overflow_of_f16(self) -> None:
        model = graph({"x": "f32[1,2]"}, "MatMul", ["x", "w"], w=[[2.0, 0.0], [0.0, 1.0]])
        self.assertIn('keep_f32=["y"]', self.refusal(ValueError, model, {"x": [[1e6, 1]]}, precision="f16"))

    def test_a_missing_file(self) -> None:
        self.assertIn("absent.onnx", self.refusal(FileNotFoundError, ROOT / "absent.onnx", {}))
