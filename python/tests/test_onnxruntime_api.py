"""Each script here is run on ONNX Runtime and on kernsmith, and must see the same. Then come kernsmith's own options."""

import json
import queue
import tempfile
import unittest
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
from numpy.testing import assert_array_equal, assert_equal
from onnxruntime.capi import onnxruntime_pybind11_state

import kernsmith
from kernsmith import _errors

# It warns of each initializer that may be fed.
onnxruntime.set_default_logger_severity(3)

X = np.arange(6, dtype=np.float32).reshape(3, 2)


def parsed(text: str, version: int = 8) -> Any:
    return onnx.parser.parse_model(f'<ir_version: {version}, opset_import: ["": 17, "acme": 1]>' + text)


def affine(version: int = 8) -> bytes:
    """`gain` has a default, and `shift` is only a weight."""
    model = parsed(
        """affine (float[batch,2] x, float[2] gain = {2, 3}, float[1] unread) => (float[batch,2] y)
            <float[2] shift = {10, 20}> { scaled = Mul(x, gain)  y = Add(scaled, shift) }""",
        version,
    )
    model.producer_name, model.domain, model.doc_string, model.graph.doc_string = "tool", "org.acme", "é", "graph"
    onnx.helper.set_model_props(model, {"character": "a\nb"})
    model.graph.input[0].type.tensor_type.shape.dim[0].denotation = "DATA_BATCH"
    contents: bytes = model.SerializeToString()
    return contents


FEED = {"x": X, "unread": np.array([0], np.float32)}


def described(ports: list[Any]) -> list[tuple[str, str, list[Any]]]:
    return [(port.name, port.type, port.shape) for port in ports]


class AsOnnxRuntime(unittest.TestCase):
    def same(self, script: Callable[[Any], object]) -> None:
        assert_equal(script(kernsmith), script(onnxruntime))

    def test_metadata(self) -> None:
        fields = ["producer_name", "graph_name", "domain", "description", "graph_description", "version"]

        def script(ort: Any) -> object:
            metadata = ort.InferenceSession(affine()).get_modelmeta()
            return [getattr(metadata, field) for field in fields], metadata.custom_metadata_map

        self.same(script)

    def test_the_private_fields_that_libraries_read(self) -> None:
        def script(ort: Any) -> object:
            session = ort.InferenceSession(affine())
            self.assertEqual(session._providers, session.get_providers())
            self.assertEqual(session._provider_options, session.get_provider_options())
            self.assertIsInstance(session._sess_options, ort.SessionOptions)
            return session._model_path, session._model_bytes

        self.same(script)

    def test_options_have_the_same_fields_and_defaults(self) -> None:
        for kind in ("SessionOptions", "RunOptions"):
            ours, theirs = getattr(kernsmith, kind)(), getattr(onnxruntime, kind)()
            for name in dir(theirs):
                if not name.startswith("_") and not callable(value := getattr(theirs, name)):
                    self.assertEqual(getattr(ours, name), getattr(value, "value", value), name)

    def test_an_initializer_with_an_input_may_be_fed(self) -> None:
        def script(ort: Any) -> object:
            session = ort.InferenceSession(affine())
            runs = [session.run(None, FEED | more) for more in ({}, {"gain": X[1]}, {"gain": X[2]}, {})]
            with self.assertRaisesRegex(Exception, "shift"):
                session.run(None, FEED | {"shift": X[0]})
            return runs, described(session.get_inputs()), described(session.get_overridable_initializers())

        self.same(script)
        self.assertEqual(kernsmith.InferenceSession(affine(version=3)).get_overridable_initializers(), [])

    def test_options_replace_initializers_and_fix_dimensions(self) -> None:
        def script(ort: Any) -> object:
            by_name, by_denotation = ort.SessionOptions(), ort.SessionOptions()
            shift = ort.OrtValue.ortvalue_from_numpy(X[2])
            by_name.add_initializer("shift", shift)
            by_name.add_free_dimension_override_by_name("batch", 3)
            by_name.add_free_dimension_override_by_name("absent", 1)
            by_denotation.add_free_dimension_override_by_denotation("DATA_BATCH", 3)
            sessions = [ort.InferenceSession(affine(), options) for options in (by_name, by_denotation)]
            return [(described(each.get_inputs() + each.get_outputs()), each.run(None, FEED)) for each in sessions]

        self.same(script)

    def test_outputs_are_inferred(self) -> None:
        model = parsed("""g (float[batch,seq,2] x) => (float y, float z, float w) <int64[1] zero = {0}, int64[1] one = {1},
            int64[1] eight = {8}> { y = Transpose(x)  z = Shape(x)  w = Slice(x, zero, eight, one) }""")
        for output in model.graph.output:
            output.ClearField("type")
        self.same(lambda ort: described(ort.InferenceSession(model.SerializeToString()).get_outputs()))

    def test_exceptions(self) -> None:
        def kinds(attempt: Callable[[Any], object]) -> None:
            with self.assertRaises(Exception) as theirs:
                attempt(onnxruntime)
            self.assertIs(type(theirs.exception), getattr(onnxruntime_pybind11_state, type(theirs.exception).__name__))
            self.assertRaises(getattr(_errors, type(theirs.exception).__name__), attempt, kernsmith)

        def stopped(ort: Any) -> None:
            options = ort.RunOptions()
            options.terminate = True
            ort.InferenceSession(affine()).run(None, FEED, options)

        for model in ("absent.onnx", b"abc"):
            kinds(lambda ort, model=model: ort.InferenceSession(model))  # type: ignore[misc]
        for op in ("Absent", "acme.Absent"):
            contents = parsed(f"g (float[n] x) => (float[n] y) {{ y = {op}(x) }}").SerializeToString()
            kinds(lambda ort, model=contents: ort.InferenceSession(model))  # type: ignore[misc]
        kinds(lambda ort: ort.InferenceSession(affine()).run(None, FEED | {"x": X[0]}))
        kinds(lambda ort: ort.InferenceSession(affine()).run(["z"], FEED))
        kinds(stopped)

    def test_bindings_on_the_host(self) -> None:
        def script(ort: Any) -> object:
            session, x, y = ort.InferenceSession(affine()), X.copy(), np.zeros_like(X)
            binding = session.io_binding()
            binding.bind_input("x", "cpu", 0, np.float32, x.shape, x.ctypes.data)
            binding.bind_cpu_input("unread", FEED["unread"])
            binding.bind_output("y")
            session.run_with_iobinding(binding)
            first, (value,) = binding.copy_outputs_to_cpu(), binding.get_outputs()
            facts = [value.shape(), value.data_type(), value.element_type(), value.device_name(), value.is_tensor()]
            x += 1
            binding.bind_output("y", "cpu", 0, onnx.TensorProto.FLOAT, y.shape, y.ctypes.data)
            session.run_with_iobinding(binding)
            values = {name: ort.OrtValue.ortvalue_from_numpy(array) for name, array in FEED.items()}
            return first, facts, y, session.run(None, values), session.run_with_ort_values(None, values)[0].numpy()

        self.same(script)

    def test_a_run_on_another_thread(self) -> None:
        heard: queue.Queue[Any] = queue.Queue()
        session = kernsmith.InferenceSession(affine())
        session.run_async(None, FEED, lambda *arguments: heard.put(arguments), "mine")
        assert_equal(heard.get(timeout=60), (session.run(None, FEED), "mine", ""))
        session.run_async(None, {}, lambda *arguments: heard.put(arguments), None)
        self.assertIn("missing", heard.get(timeout=60)[2])

    def test_the_files_that_options_ask_for_are_written(self) -> None:
        with tempfile.TemporaryDirectory() as folder:
            options = kernsmith.SessionOptions()
            options.optimized_model_filepath = f"{folder}/saved.onnx"
            options.enable_profiling, options.profile_file_prefix = True, f"{folder}/trace"
            session = kernsmith.InferenceSession(affine(), options)
            outputs = session.run(None, FEED)
            self.assertEqual(
                [event["name"] for event in json.loads(Path(session.end_profiling()).read_text())], ["model_run"]
            )
            assert_equal(onnxruntime.InferenceSession(f"{folder}/saved.onnx").run(None, FEED), outputs)

    def test_what_would_change_a_result_is_refused(self) -> None:
        options = kernsmith.SessionOptions()
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        options.add_session_config_entry("session.set_denormal_as_zero", "0")
        self.assertRaises(NotImplementedError, options.add_session_config_entry, "session.set_denormal_as_zero", "1")
        self.assertRaises(NotImplementedError, options.register_custom_ops_library, "ops.so")
        self.assertRaises(NotImplementedError, kernsmith.RunOptions().add_active_adapter, object())
        with self.assertRaisesRegex(ValueError, "fast"):
            kernsmith.InferenceSession(affine(), providers=[("VulkanExecutionProvider", {"fast": 1})])
        with self.assertRaisesRegex(RuntimeError, "device_id 99"):
            kernsmith.InferenceSession(affine(), None, ["CUDAExecutionProvider"], [{"device_id": 99}])


class OnTheDevice(unittest.TestCase):
    def test_outputs_of_growing_shapes_stay_there(self) -> None:
        """The second model runs in stages."""
        for last in ("y = Identity(both)", "keep = Equal(both, both)  y = Compress(both, keep)"):
            model = parsed(f"g (float[n] x) => (float[m] y) {{ both = Concat<axis=0>(x, x)  {last} }}")
            session = kernsmith.InferenceSession(model.SerializeToString())
            binding, value = session.io_binding(), kernsmith.OrtValue.ortvalue_from_numpy(X[1], "cuda", 0)
            for _ in range(2):
                binding.bind_input("x", "cuda", 0, np.float32, value.shape(), value.data_ptr())
                binding.bind_output("y", "cuda")
                session.run_with_iobinding(binding)
                (value,) = binding.get_outputs()
            (value,) = session.run_with_ort_values(None, {"x": value})
            self.assertIsInstance(value._array, kernsmith.DeviceArray)
            assert_array_equal(value.numpy(), np.tile(X[1], 8))

    def test_a_value_is_updated_in_place(self) -> None:
        session = kernsmith.InferenceSession(affine())
        state = kernsmith.OrtValue.ortvalue_from_shape_and_type([3, 2], np.float32, "vulkan")
        state.update_inplace(X)
        binding = session.io_binding()
        binding.bind_cpu_input("unread", FEED["unread"])
        binding.bind_ortvalue_input("x", state)
        binding.bind_ortvalue_output("y", state)
        session.run_with_iobinding(binding)
        session.run_with_iobinding(binding)
        assert_array_equal(state.numpy(), (X * [2, 3] + [10, 20]) * [2, 3] + [10, 20])
        self.assertRaisesRegex(ValueError, "shape", state.update_inplace, X[0])
        self.assertRaisesRegex(NotImplementedError, "cuda", binding.bind_input, "x", "cuda", 0, np.float32, [3, 2], 64)


class AsGen(unittest.TestCase):
    def test_a_cut_keeps_its_free_dimensions(self) -> None:
        session = kernsmith.InferenceSession(affine(), inputs=["scaled"], target="vulkan1.1")
        self.assertEqual(described(session.get_inputs()), [("scaled", "tensor(float)", ["batch", 2])])
        assert_array_equal(session.run(None, {"scaled": X})[0], X + [10, 20])

    def test_fixed_inputs_and_other_outputs(self) -> None:
        session = kernsmith.InferenceSession(affine(), constants={"unread": [1.0]}, dims={"batch": 3}, outputs="scaled")
        self.assertEqual(described(session.get_outputs()), [("scaled", "tensor(float)", [3, 2])])
        assert_array_equal(session.run(None, {"x": X})[0], X * [2, 3])

    def test_mistakes_are_named(self) -> None:
        cases: list[tuple[dict[str, Any], str]] = [
            ({"inputs": ["scalde"]}, "scaled"),
            ({"inputs": ["y"], "outputs": ["scaled"]}, "do not depend"),
            ({"dims": {"bacth": 1}}, "batch"),
            ({"constants": {"shift": [1, 2]}}, "f32"),
            ({"target": "abacus"}, "abacus"),
        ]
        for options, words in cases:
            self.assertRaisesRegex(ValueError, words, kernsmith.InferenceSession, affine(), **options)

    def test_the_advice_of_a_refusal_works(self) -> None:
        model = parsed(
            "g (float[n] x) => (float[n] y) { t = Neg(x)  u = acme.Absent(t)  y = Abs(u) }"
        ).SerializeToString()
        self.assertRaisesRegex(NotImplementedError, r'outputs=\["t"\]', kernsmith.InferenceSession, model)
        assert_array_equal(kernsmith.InferenceSession(model, outputs=["t"]).run(None, {"x": [1]})[0], [-1])
        self.assertRaisesRegex(NotImplementedError, 'inputs={"u"', kernsmith.InferenceSession, model, inputs=["u"])
        assert_array_equal(kernsmith.InferenceSession(model, inputs={"u": "f32[1]"}).run(None, {"u": [-2]})[0], [2])
