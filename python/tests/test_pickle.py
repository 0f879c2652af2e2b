"""A pickled session opens again where none of its files are."""

import os
import pickle
import shutil
import tempfile
import unittest
from pathlib import Path
from unittest import mock

import numpy as np
import onnx
from numpy.testing import assert_allclose, assert_array_equal

import kernsmith

EXAMPLES = Path(__file__).parents[2] / "examples"


class Pickles(unittest.TestCase):
    def setUp(self) -> None:
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.folder = Path(folder.name)

    def test_a_model_takes_its_weights_and_options_along(self) -> None:
        model = onnx.parser.parse_model("""<ir_version: 8, opset_import: ["": 17]>
            g (float[n,3] x) => (float[n,3] y) { t = Add(x, w)  y = Neg(t) }""")
        model.graph.initializer.append(onnx.numpy_helper.from_array(np.array([1, 2, 3], np.float32), "w"))
        onnx.save(model, self.folder / "m.onnx", save_as_external_data=True, location="m.data", size_threshold=0)
        session = kernsmith.InferenceSession(self.folder / "m.onnx", outputs=["t"], device=0)
        for file in self.folder.iterdir():
            file.unlink()
        copy = pickle.loads(pickle.dumps(pickle.loads(pickle.dumps(session))))
        assert_array_equal(copy.run(None, {"x": [[1, 1, 1]]})[0], [[2, 3, 4]])

    def test_ops_go_too(self) -> None:
        ops = shutil.copytree(EXAMPLES / "ops", self.folder / "ops")
        pickled = pickle.dumps(kernsmith.InferenceSession(EXAMPLES / "custom_ops.onnx", ops=ops))
        shutil.rmtree(ops)
        with np.load(EXAMPLES / "custom_ops.expected.npz") as expected:
            outputs = pickle.loads(pickled).run(list(expected), dict(np.load(EXAMPLES / "custom_ops.inputs.npz")))
            for got, want in zip(outputs, expected.values(), strict=True):
                assert_allclose(got, want, rtol=1e-4, atol=1e-5)

    def test_a_module_opens_on_first_use_and_on_the_receivers_device(self) -> None:
        path = Path(shutil.copy(EXAMPLES / "embed/model.ksm", self.folder))
        session = kernsmith.InferenceSession(path, device=0)
        pickled = pickle.dumps(session)
        path.write_bytes(b"another")
        self.assertRaisesRegex(pickle.PicklingError, "has changed", pickle.dumps, session)
        with mock.patch.dict(os.environ, KERNSMITH_DEVICE="abacus"):
            copy = pickle.loads(pickled)
            self.assertRaisesRegex(RuntimeError, "abacus", copy.get_inputs)
        assert_array_equal(copy.run(None, {"x": [1, -1, 1, 1]})[0], [1, 0, 3, 4])
