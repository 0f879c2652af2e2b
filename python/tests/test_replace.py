"""Programs that import onnxruntime get kernsmith. Each runs in a process of its own."""

import importlib.util
import os
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

LIBRARY = """
import importlib.metadata, importlib.util, multiprocessing, sys
import onnxruntime as ort
from onnxruntime.capi import _pybind_state, build_and_package_info
from onnxruntime.capi.onnxruntime_inference_collection import InferenceSession
from onnxruntime.capi.onnxruntime_pybind11_state import Fail, InvalidArgument

GRAPH = b'{"inputs": {"x": "f32[1]"}, "nodes": [{"op": "Neg", "inputs": ["x"], "outputs": ["y"]}], "outputs": ["y"]}'

def provider():
    return ort.get_available_providers()[0]

def main():
    assert importlib.util.find_spec("onnxruntime")
    assert importlib.metadata.version("onnxruntime") == ort.__version__ == build_and_package_info.__version__
    session = InferenceSession(GRAPH, providers=["CPUExecutionProvider"])
    try:
        session.run(None, {})
    except InvalidArgument:
        with multiprocessing.get_context("spawn").Pool(1) as pool:
            print(session.run(None, {"x": [2]})[0], pool.apply(provider), *sys.argv[1:])

if __name__ == "__main__":
    main()
"""


class Replacing(unittest.TestCase):
    def setUp(self) -> None:
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.folder = Path(folder.name)
        (self.folder / "library.py").write_text(LIBRARY)

    def python(self, *arguments: str, **variables: str) -> subprocess.CompletedProcess[str]:
        command, environment = [sys.executable, "-B", *arguments], {**os.environ, **variables}
        done = subprocess.run(command, cwd=self.folder, env=environment, capture_output=True, text=True, check=False)
        self.assertEqual(done.returncode, 0, done.stderr)
        return done

    def test_a_call_replaces_it_for_later_imports_and_for_workers(self) -> None:
        done = self.python("-c", "import kernsmith; kernsmith.replace_onnxruntime(); import library; library.main()")
        self.assertEqual((done.stdout, done.stderr), ("[-2.] VulkanExecutionProvider\n", ""))

    def test_a_script_runs_unchanged(self) -> None:
        printed = self.python("-m", "kernsmith.replace", "library.py", "--flag").stdout
        self.assertEqual(printed, "[-2.] VulkanExecutionProvider --flag\n")

    def test_the_tools_of_an_installed_one_stay_in_reach(self) -> None:
        done = self.python(
            "-c",
            "import onnxruntime, kernsmith; kernsmith.replace_onnxruntime(); kernsmith.replace_onnxruntime()\n"
            "from onnxruntime.quantization import calibrate, quantize_dynamic\n"
            "assert calibrate.onnxruntime.InferenceSession is kernsmith.InferenceSession",
        )
        self.assertEqual(done.stderr.count("keeps it"), 1)

    def test_it_need_not_be_installed(self) -> None:
        for name in ("kernsmith", "numpy"):
            spec = importlib.util.find_spec(name)
            assert spec and spec.origin
            for entry in Path(spec.origin).parents[1].glob(f"{name}*"):
                (self.folder / entry.name).symlink_to(entry)
        script = (
            "import importlib.util, kernsmith; assert not importlib.util.find_spec('onnxruntime')\n"
            "kernsmith.replace_onnxruntime()\n"
            "from onnxruntime.transformers.io_binding_helper import TypeHelper\n"
            "print(TypeHelper.ort_type_to_numpy_type('tensor(float)').__name__)"
        )
        self.assertEqual(self.python("-S", "-c", script, PYTHONPATH="").stdout, "float32\n")
