"""The scripts in examples/."""

import shutil
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

import numpy as np
import onnx
from numpy.testing import assert_allclose

EXAMPLES = Path(__file__).parents[2] / "examples"
MODEL = """
    <ir_version: 8, opset_import: ["": 17]>
    square (float[2,3] x) => (float[2,3] y) { squared = Mul(x, x)  y = Softmax(squared) }"""


class Scripts(unittest.TestCase):
    def setUp(self) -> None:
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.copy = Path(shutil.copytree(EXAMPLES, Path(folder.name, "examples"), ignore=lambda *_: ["build_script"]))

    def python(self, line: str) -> str:
        command = [sys.executable, "-B", *line.split()]
        return subprocess.run(command, cwd=self.copy, check=True, stdout=subprocess.PIPE, text=True).stdout

    def test_the_saved_inputs_and_outputs_are_those_that_the_scripts_write(self) -> None:
        archives = [path.relative_to(self.copy) for path in self.copy.rglob("*.npz")]
        self.assertEqual(len(archives), 5)
        for name in [*archives, Path("custom_ops.onnx")]:
            (self.copy / name).unlink()
        self.python("classifier.py")
        self.python("custom_ops.py")
        for name in archives:
            with np.load(self.copy / name) as written, np.load(EXAMPLES / name) as saved:
                self.assertEqual(list(written), list(saved))
                for key in saved:
                    assert_allclose(written[key], saved[key], rtol=1e-4, atol=1e-6)
        self.assertEqual(*(onnx.load(folder / "custom_ops.onnx").graph for folder in (self.copy, EXAMPLES)))

    def test_references_from_onnx_runtime_serve_a_trace(self) -> None:
        onnx.save(onnx.parser.parse_model(MODEL), self.copy / "model.onnx")
        np.savez(self.copy / "inputs.npz", x=np.arange(6, dtype=np.float32).reshape(2, 3) / 3)
        self.assertIn("saved 2 tensors", self.python("references.py model.onnx inputs.npz references.npz"))
        verdict = self.python("-m kernsmith verify model.onnx -i inputs.npz --trace references.npz")
        self.assertIn("all 2 traced tensors agree", verdict)
