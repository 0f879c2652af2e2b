"""What the package offers beside sessions."""

import subprocess
import sys
import unittest
from pathlib import Path

import ml_dtypes
import numpy as np
import onnx
from numpy.testing import assert_array_equal

import kernsmith
from kernsmith import backend

ROOT = Path(__file__).parents[2]
NODE = kernsmith.Node("scale", {"x": "f32[4,33]"}, {"y": "f32[4,33]"}, attrs={"axes": [1, 2]}, sizes={"COLS": 33})


class Shaders(unittest.TestCase):
    def test_a_template_becomes_spirv(self) -> None:
        shader = kernsmith.compile_shader(NODE, (ROOT / "examples/scale.comp").read_text(), {"gain": 0.5})
        self.assertEqual((shader.spirv[:4], shader.workgroup_size), (b"\x03\x02\x23\x07", (64, 1, 1)))
        self.assertEqual(shader.context["attrs"], {"axes": [1, 2]})
        self.assertIn("0.5", shader.glsl)
        self.assertIn("OpFMul", shader.assembly)

    def test_mistakes_are_named(self) -> None:
        self.assertRaisesRegex(ValueError, "gain", kernsmith.compile_shader, NODE, "void main() { {{ gain }}; }")
        self.assertRaisesRegex(ValueError, "abacus", kernsmith.compile_shader, NODE, "{}", target="abacus")


class CommandLine(unittest.TestCase):
    def test_it_prints_and_gives_the_exit_status(self) -> None:
        cases = [
            ("--version", 0, kernsmith.__version__),
            ("inspect absent", 1, "error: "),
            ("gne", 2, "Usage: kernsmith"),
        ]
        for words, status, printed in cases:
            command = [sys.executable, "-m", "kernsmith", *words.split()]
            done = subprocess.run(command, capture_output=True, text=True, check=False)
            self.assertEqual(done.returncode, status, done.stderr)
            self.assertIn(printed, done.stdout + done.stderr)


class Backend(unittest.TestCase):
    def test_a_model_takes_a_list_or_a_dict(self) -> None:
        model = onnx.parser.parse_model("""
            <ir_version: 9, opset_import: ["": 20]>
            reshape (float[6] x, int64[2] shape) => (float[?,?] y) { y = Reshape(x, shape) }
        """)
        x, prepared = np.arange(6, dtype=np.float32), backend.prepare(model)
        assert_array_equal(prepared.run([x, np.array([2, 3])])[0], x.reshape(2, 3))
        assert_array_equal(prepared.run({"x": x, "shape": np.array([3, 2])})[0], x.reshape(3, 2))
        self.assertRaisesRegex(ValueError, "'x', 'shape'", prepared.run, x)
        self.assertRaisesRegex(ValueError, "CUDA", backend.prepare, model, "CUDA")

    def test_a_node_runs_in_each_kind_of_type(self) -> None:
        node = onnx.helper.make_node("Transpose", ["x"], ["y"])
        for dtype in (np.bool_, np.uint8, np.float16, ml_dtypes.bfloat16, np.float64):
            x = np.arange(6).reshape(2, 3).astype(dtype)
            assert_array_equal(backend.run_node(node, [x])[0], x.T, strict=True)
