"""InferenceSession, as a script for ONNX Runtime meets it."""

import json
import sys
import threading
import unittest
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
from numpy.testing import assert_allclose, assert_array_equal

import kernsmith as ort

ROOT = Path(__file__).parents[2]
TABLE = np.arange(40, dtype=np.float32).reshape(10, 4)
LOOKUP = json.dumps(
    {
        "inputs": {"ids": "i64[batch,seq]", "gain": "f32[4]"},
        "constants": {"table": TABLE.tolist()},
        "nodes": [
            {"op": "Gather", "inputs": ["table", "ids"], "outputs": ["rows"]},
            {"op": "Mul", "inputs": ["rows", "gain"], "outputs": ["y"]},
        ],
        "outputs": {"y": "f32[batch,seq,4]", "rows": "f32[batch,seq,4]"},
    }
).encode()
GAIN = np.array([1, -2, 3, 0.5], np.float32)
IDS = np.arange(12).reshape(3, 4) % 10


class Running(unittest.TestCase):
    session: ort.InferenceSession

    @classmethod
    def setUpClass(cls) -> None:
        options = ort.SessionOptions()
        options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_ENABLE_ALL
        cls.session = ort.InferenceSession(LOOKUP, options, providers=["CPUExecutionProvider"], cached_shapes=4)

    def check(self, ids: Any, gain: Any = GAIN) -> None:
        y, rows = self.session.run(None, {"ids": ids, "gain": gain})
        assert_array_equal(rows, TABLE[np.asarray(ids)], strict=True)
        assert_array_equal(y, rows * np.asarray(gain, np.float32), strict=True)

    def test_ports_are_described_as_onnx_runtime_does(self) -> None:
        self.assertEqual(self.session.get_inputs()[0], ort.NodeArg("ids", "tensor(int64)", ["batch", "seq"]))
        self.assertEqual(self.session.get_outputs()[0], ort.NodeArg("y", "tensor(float)", ["batch", "seq", 4]))

    def test_outputs_come_in_the_order_asked_and_can_be_written(self) -> None:
        rows, y = self.session.run(["rows", "y"], {"ids": IDS, "gain": GAIN})
        rows *= GAIN
        assert_array_equal(rows, y)

    def test_arrays_of_any_layout_and_lists(self) -> None:
        for ids in (IDS.T, IDS[::-1, ::2], np.broadcast_to(IDS[0], (3, 4)), IDS.astype(">i8"), IDS[:0], IDS.tolist()):
            self.check(ids)
        self.check(IDS, [1, 2, 3, 4.5])

    def test_bad_input_says_what_was_expected_and_leaves_the_session_usable(self) -> None:
        cases: list[tuple[dict[str, Any], str]] = [
            ({}, '"ids" is missing'),
            ({"ids": IDS, "mask": IDS}, 'no input "mask"'),
            ({"ids": IDS.astype(np.int32)}, 'astype."int64"'),
            ({"ids": [[0.5]]}, 'astype."int64"'),
            ({"ids": None}, "array of int64 is expected"),
            ({"ids": [["a"]]}, "array of int64 is expected"),
            ({"ids": IDS[0]}, "rank must be 2"),
            ({"ids": IDS, "gain": GAIN[:3]}, "axis 0 must be 4"),
            ({"ids": IDS + 10}, "Gather"),
        ]
        for feed, words in cases:
            with self.subTest(words), self.assertRaisesRegex(ValueError, words):
                self.session.run(None, {"gain": GAIN, **feed})
        with self.assertRaisesRegex(ValueError, r"the outputs are \['y', 'rows'\]"):
            self.session.run(["z"], {"ids": IDS, "gain": GAIN})
        self.check(IDS)

    def test_eight_threads_share_a_session(self) -> None:
        with ThreadPoolExecutor(8) as pool:
            list(pool.map(lambda turn: self.check((IDS[: 1 + turn % 3, : 3 + turn % 2] + turn) % 10), range(48)))

    def test_other_threads_run_during_a_run(self) -> None:
        """With a switch interval this long, the other thread gets the lock only if a run gives it up."""
        self.check(IDS)
        self.addCleanup(sys.setswitchinterval, sys.getswitchinterval())
        sys.setswitchinterval(1000)
        may_start, has_run = threading.Event(), threading.Event()

        def note() -> None:
            may_start.wait()
            has_run.set()

        other = threading.Thread(target=note)
        other.start()
        may_start.set()
        for _ in range(200):
            self.session.run(None, {"ids": IDS, "gain": GAIN})
        self.assertTrue(has_run.is_set())
        other.join()


class Opening(unittest.TestCase):
    def test_a_module(self) -> None:
        session = ort.InferenceSession(ROOT / "examples/embed/model.ksm")
        assert_array_equal(session.run(None, {"x": [1, -1, 1, 1]})[0], [1, 0, 3, 4])

    def test_a_folder_of_ops(self) -> None:
        model = str(ROOT / "examples/custom_ops.onnx")
        with self.assertRaisesRegex(NotImplementedError, "acme"):
            ort.InferenceSession(model)
        session = ort.InferenceSession(model, ops=ROOT / "examples/ops")
        expected = np.load(ROOT / "examples/custom_ops.expected.npz")
        outputs = session.run(list(expected), dict(np.load(ROOT / "examples/custom_ops.inputs.npz")))
        for got, want in zip(outputs, expected.values(), strict=True):
            assert_allclose(got, want, rtol=1e-4, atol=1e-5)

    def test_half_precision_rounds(self) -> None:
        graph = {
            "inputs": {"x": "f32[1,2]"},
            "constants": {"w": [[1.0001], [0.0]]},
            "nodes": [{"op": "MatMul", "inputs": ["x", "w"], "outputs": ["y"]}],
            "outputs": ["y"],
        }
        for keep, want in (([], 1.0), (["MatMul"], 1.0001)):
            session = ort.InferenceSession(json.dumps(graph).encode(), precision="f16", keep_f32=keep)
            assert_allclose(session.run(None, {"x": [[1, 1]]})[0], [[want]], rtol=1e-6)

    def test_failures_are_ordinary_exceptions(self) -> None:
        self.assertRaisesRegex(RuntimeError, "Vulkan loader", ort.InferenceSession, b"", loader="./none")
        self.assertRaisesRegex(OSError, "absent.onnx", ort.InferenceSession, ROOT / "absent.onnx")
        self.assertRaisesRegex(OSError, "absent", ort.InferenceSession, LOOKUP, tuning=ROOT / "absent")
        self.assertRaises(ValueError, ort.InferenceSession, b"not a model")
        self.assertRaises(TypeError, ort.InferenceSession, 3)
        self.assertRaisesRegex(ValueError, "f16", ort.InferenceSession, LOOKUP, precision="int8")
        self.assertRaisesRegex(RuntimeError, "the devices are", ort.InferenceSession, LOOKUP, device="abacus")


class State(unittest.TestCase):
    def test_a_decoder_keeps_its_cache_on_the_device(self) -> None:
        expected = np.load(ROOT / "tests/fixtures/decoder/expected.npz")
        session = ort.InferenceSession(ROOT / "tests/fixtures/decoder/decoder.onnx")
        cache, tokens = session.to_device(np.zeros_like(expected["cache"])), [1]
        for step in range(32):
            feed: dict[str, Any] = {"token": tokens[-1:], "position": [step], "past": cache}
            logits, present = session.run(None, feed, into={"present": cache})
            self.assertIs(present, cache)
            tokens.append(int(logits.argmax()))
        assert_array_equal(tokens, expected["tokens"])
        assert_allclose(cache.numpy(), expected["cache"], atol=1e-4)

    def test_an_array_takes_one_output_of_its_own_shape(self) -> None:
        session = ort.InferenceSession(LOOKUP)
        feed: dict[str, Any] = {"ids": IDS, "gain": session.to_device(GAIN)}
        y = session.to_device(np.zeros((3, 4, 4), np.float32))
        self.assertRaisesRegex(ValueError, "no other output", session.run, None, feed, into={"y": y, "rows": y})
        self.assertRaisesRegex(ValueError, r"is f32\[3,4,4\]", session.run, None, feed, into={"y": feed["gain"]})
        self.assertRaisesRegex(TypeError, "to_device", session.run, None, feed, into={"y": GAIN})
        session.run(["y"], feed, into={"y": y})
        assert_array_equal(y.numpy(), TABLE[IDS] * GAIN)
