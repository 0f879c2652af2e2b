"""Kernels to call, checks against functions, and the manual's code."""

import contextlib
import importlib.util
import io
import json
import pickle
import re
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path
from typing import Any

import ml_dtypes
import numpy as np
from numpy.testing import assert_allclose, assert_array_equal

import kernsmith

ROOT = Path(__file__).parents[2]
X = np.arange(132, dtype=np.float32).reshape(4, 33)


def each(code: str) -> str:
    """A template that runs `code` for each index `i` of `y`."""
    return f"layout(local_size_x = 64) in;\nvoid main() {{\nuint i = THREAD_INDEX;\nif (i < y_LEN) {{ {code}; }}\n}}"


SCALE = kernsmith.Kernel(each("store_y(i, load_x(i) * {{ gain }})"), ["x"], ["y"], {"gain": 0.5}, name="acme.Scale")
PRODUCT = kernsmith.Kernel(
    each("float s = 0; for (uint k = 0; k < K; k++) s += load_a(i / N * K + k) * load_b(k * N + i % N); store_y(i, s)"),
    ["a: f32[M, K]", "b: f32[K, N]"],
    ["y: f32[M, N]"],
)


class Calls(unittest.TestCase):
    def test_arrays_of_any_float_type_layout_and_size(self) -> None:
        (y,) = SCALE(X, out=[(X.shape, X.dtype)], threads=X.size)
        assert_array_equal(y, X / 2, strict=True)
        for x in (X.T, X[:0], X[1, 1], X.astype(ml_dtypes.bfloat16), X.astype(">f2")):
            assert_array_equal(SCALE(x)[0], x / 2)
        assert_array_equal(
            SCALE([1.0, 3.0], out=[(2, "float16")], groups=[1, 1])[0], np.array([0.5, 1.5], "f2"), strict=True
        )

    def test_device_arrays_stay_there_and_outputs_never_share_memory(self) -> None:
        x = SCALE.to_device(X)
        kept = [SCALE(x, out=[(x.shape, x.dtype)], threads=x.size)[0]]
        for _ in range(3):
            SCALE(x)
            kept += SCALE(kept[-1])
        for halvings, y in enumerate(kept, 1):
            assert_array_equal(y.numpy(), X / 2**halvings)
        self.assertIs(SCALE(x, out=[x])[0], x)
        assert_array_equal(x.numpy(), X / 2)
        assert_array_equal(PRODUCT(x, X.T)[0].numpy(), X / 2 @ X.T)

    def test_the_context_holds_anything_and_an_entry_adds_keys(self) -> None:
        code = "if (i == 0u) for (uint k = 0; k < x_LEN; k++) atomic_add_y({{ bin }}, {{ table | length }} + DOWN)"
        ctx = {"bin": 'load_x(k) // "\n % BINS', "table": np.arange(5000), "BINS": 3, "DOWN": -4999}
        count = kernsmith.Kernel(each(code), ["x: u8"], ["y: i32[BINS]"], ctx, entry="outputs.y.zeroed = true")
        for _ in range(2):
            assert_array_equal(count(np.array([0, 1, 4, 7], "u1"))[0], [1, 3, 0])

    def test_names_may_be_keywords_and_accessors_pasted(self) -> None:
        source = "#define AT(tensor) load_##tensor(i)\n" + each("store_y(i, AT(in) + AT(float))")
        add = kernsmith.Kernel(source, ["float", "in"], ["y"], {"half": 1})
        assert_array_equal(add(X, X)[0], 2 * X)

    def test_a_wrong_call_says_what_was_expected(self) -> None:
        wrong: list[tuple[Any, ...]] = [
            (ValueError, r"2 inputs \(a, b\), and the call gives 1", (X,), {}),
            (ValueError, r"1 output \(y\), and the call gives 2", (X, X.T), {"out": [(1, "f4"), (1, "f4")]}),
            (ValueError, r"`b`\) is f64, and the op takes f32", (X, X.T.astype(float)), {}),
            (ValueError, r"`a` must be f32\[M, K\]", (X[0], X.T), {}),
            (ValueError, r"b=f32\[4,33\]\): `b` must be f32\[K, N\], where K is axis 1 of `a`", (X, X), {}),
            (ValueError, r"`y` must be f32\[4,4\], and not f32\[4\]", (X, X.T), {"out": [(4, "f4")]}),
            (ValueError, "numbers", (X, "text"), {}),
            (ValueError, "from 0", (X, X.T), {"threads": -1}),
            (ValueError, "not both", (X, X.T), {"threads": 1, "groups": 1}),
            (ValueError, "one to three", (X, X.T), {"groups": [1, 1, 1, 1]}),
            (TypeError, r"\(shape, dtype\)", (X, X.T), {"out": [(4, 4)]}),
            (TypeError, "whole numbers", (X, X.T), {"threads": 1.5}),
        ]
        for kind, words, inputs, keywords in wrong:
            self.assertRaisesRegex(kind, words, PRODUCT, *inputs, **keywords)
        assert_array_equal(PRODUCT(X, X.T)[0], X @ X.T)
        misspelt = kernsmith.Kernel(each("store_y(i, load_z(i))"))
        self.assertRaisesRegex(ValueError, "(?s)load_z.*<kernel>:4", misspelt, X)

    def test_it_times_itself_and_gives_its_shader(self) -> None:
        self.assertLess(SCALE.time(X), SCALE.time(np.ones(1 << 21, np.float32)))
        shader = SCALE.shader(X)
        assert shader.launch
        self.assertEqual((shader.launch.groups, shader.launch.pushed), ((3, 1, 1), {"x_OFFSET": 0, "y_OFFSET": 0}))
        self.assertIn("; <acme.Scale>:4, line ", shader.assembly)

    def test_debugging_prints_and_finds_stray_accesses(self) -> None:
        kernel = kernsmith.Kernel(each("if (i == 2u) ks_print(load_x(i)); store_y(i, load_x(i))"), debug=True)
        with contextlib.redirect_stdout(io.StringIO()) as printed:
            assert_array_equal(kernel(X)[0], X)
            self.assertRaisesRegex(ValueError, "`load_x` with 132, outside 0..132", kernel, X, out=[(133, "f4")])
        self.assertIn("<kernel>:4: thread 2 of workgroup 0: 2", printed.getvalue())

    def test_it_serves_as_an_op_in_a_session(self) -> None:
        nodes = [
            {"op": "acme.Scale", "inputs": ["x"], "outputs": ["h"]},
            {"op": "Neg", "inputs": ["h"], "outputs": ["y"]},
        ]
        model = json.dumps({"inputs": {"x": "f32[n,33]"}, "nodes": nodes, "outputs": ["y"]}).encode()
        session = kernsmith.InferenceSession(model, ops=[SCALE])
        for x, opened in ((X, session), (X[:3], pickle.loads(pickle.dumps(session)))):
            assert_array_equal(opened.run(None, {"x": x})[0], -x / 2)


class Checks(unittest.TestCase):
    def test_a_kernel_meets_its_function_on_every_case(self) -> None:
        self.assertRegex(kernsmith.check(PRODUCT, lambda a, b: a @ b, strict=True), r"ok: \d\d cases")
        with self.assertRaisesRegex(AssertionError, r"x=f32\[3,257\].*\n.*the reference function gives"):
            kernsmith.check(SCALE, lambda x: x / 2 + (x.shape[1] == 257))
        self.assertRaises(ZeroDivisionError, kernsmith.check, SCALE, lambda x: 1 // 0)
        self.assertRaisesRegex(ValueError, "did you mean `Neg`", kernsmith.check, "Nge", np.negative)

    def test_a_function_gets_attributes_and_none_for_absent_inputs(self) -> None:
        with tempfile.TemporaryDirectory() as folder:
            entry = '[Shift]\ninputs = ["x", "bias?"]\nattrs.by = 2.0\nexample = { x = "f16[5]", bias = "f16[5]" }\n'
            Path(folder, "ops.def").write_text(entry + 'expr = "x + by{% if bias %} + bias{% endif %}"')
            kernsmith.check("Shift", lambda x, bias, by: x + by + (0 if bias is None else bias), ops=folder)
            with self.assertRaisesRegex(AssertionError, r"on x=f16\[5\] by=2"):
                kernsmith.check("Shift", lambda x, bias=1, *, by: x + by + bias, ops=folder)

    def test_the_stored_references_are_those_that_their_script_writes(self) -> None:
        spec = importlib.util.spec_from_file_location("references", ROOT / "tests/references.py")
        assert spec and spec.loader
        spec.loader.exec_module(references := importlib.util.module_from_spec(spec))
        cases = {references.file_of(case): case.arrays() for case in references.stored()}
        self.assertEqual(set(cases), set(ROOT.glob("templates/*/references/*.npz")))
        for path, arrays in cases.items():
            with np.load(path) as saved:
                self.assertEqual(list(saved), list(arrays))
                for name, array in arrays.items():
                    assert_allclose(saved[name], array, rtol=1e-5, atol=1e-6, err_msg=f"{name} in {path}")


class TakingAway(unittest.TestCase):
    def test_a_shader_describes_itself_for_any_target(self) -> None:
        node, source = kernsmith.Node("n", {"x": "f32[9]"}, {"y": "f32[9]"}, pushed_sizes=True), each("store_y(i, 1.0)")
        with tempfile.TemporaryDirectory() as folder:
            file, command = Path(folder, "mali.json"), [sys.executable, "-m", "kernsmith", "target", "mali", "--json"]
            file.write_bytes(subprocess.check_output(command))
            shaders = [kernsmith.compile_shader(node, source, target=it) for it in ("mali", file, "device")]
        self.assertEqual(shaders[0], pickle.loads(pickle.dumps(shaders[1])))
        for shader in shaders:
            self.assertEqual({(it.binding, it.reads, it.writes) for it in shader.bindings}, {(1, False, True)})
            self.assertEqual([(it.name, it.offset) for it in shader.push_constants], [("y_LEN", 0), ("y_OFFSET", 4)])
            self.assertEqual((shader.launch, shader.reflection["shared_bytes"]), (None, 0))
            self.assertEqual(["OpFunctionCall" in it for it in (shader.assembly, shader.optimised_assembly)], [1, 0])

    def test_a_built_in_op_gives_its_kernel_and_launch(self) -> None:
        node = kernsmith.Node("ReduceSum", {"x": "f32[300,33]"}, {"y": "f32[300,1]"}, pushed_sizes=True)
        (shader,) = kernsmith.compile_op(node, {"axes": [1]})
        assert shader.launch
        self.assertEqual([(it.operands, it.bytes) for it in shader.launch.buffers], [(["x"], 39600), (["y"], 1200)])
        self.assertEqual(shader.launch.pushed["x_DIM1"], 33)
        self.assertRaisesRegex(ValueError, r"`y` is f32\[1,33\]", kernsmith.compile_op, node, {"axes": [0]})


class Manual(unittest.TestCase):
    def blocks(self, page: str) -> list[str]:
        return re.findall(r"```python\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)

    def test_the_readme_writes_calls_and_checks_a_kernel_in_ten_lines(self) -> None:
        (code,) = [block for block in self.blocks("README.md") if "kernsmith.Kernel(" in block]
        self.assertLessEqual(len(code.splitlines()), 10)
        exec(code, {})  # noqa: S102
        with self.assertRaises(AssertionError):
            exec(code.replace("{{ gain }}", "{{ gain }} + 0.01"), {})  # noqa: S102

    def test_the_page_on_kernels_runs(self) -> None:
        names: dict[str, Any] = {}
        with contextlib.redirect_stdout(io.StringIO()):
            for block in self.blocks("docs/kernel.md"):
                exec(block, names)  # noqa: S102
        self.assertIn("shader", names)
