"""examples/dask_batches.py, with two workers on this machine."""

import json
import os
import runpy
import signal
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

import numpy as np
from distributed import Client, as_completed
from numpy.testing import assert_array_equal

import kernsmith

EXAMPLE = Path(__file__).parents[2] / "examples/dask_batches.py"
GRAPH = {
    "inputs": {"x": "f32[n,3]"},
    "constants": {"w": [[1.0, 2.0], [3.0, 4.0], [5.0, 6.0]]},
    "nodes": [{"op": "MatMul", "inputs": ["x", "w"], "outputs": ["y"]}],
    "outputs": ["y"],
}
INPUTS = {"x": np.arange(903, dtype=np.float32).reshape(301, 3)}


class Batches(unittest.TestCase):
    def setUp(self) -> None:
        self.session = kernsmith.InferenceSession(json.dumps(GRAPH).encode())
        (self.expected,) = self.session.run(None, INPUTS)

    def test_two_workers_give_the_results_of_one_session(self) -> None:
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, "m.json").write_text(json.dumps(GRAPH))
            np.savez(Path(folder, "x.npz"), x=INPUTS["x"])
            command = [sys.executable, "-B", str(EXAMPLE), "m.json", "x.npz", "y.npz", "--devices", "0", "0"]
            subprocess.run(command, cwd=folder, check=True, timeout=200)
            with np.load(Path(folder, "y.npz")) as outputs:
                assert_array_equal(outputs["y"], self.expected)

    def test_they_still_do_when_one_is_killed_midway(self) -> None:
        example = runpy.run_path(str(EXAMPLE))
        with example["local_cluster"]([0, 0]) as cluster, Client(cluster) as client:
            client.wait_for_workers(2)
            addresses = [cluster.scheduler_address, *client.scheduler_info()["workers"]]
            self.assertTrue(all("//127.0.0.1:" in address for address in addresses), addresses)
            processes = client.run(os.getpid)
            futures = example["submit"](client, self.session, INPUTS, 2)
            first = next(iter(as_completed(futures)))
            # It holds a result, which is lost with it.
            (victim,) = client.who_has([first])[first.key]
            os.kill(processes[victim], signal.SIGKILL)
            (got,) = example["gather"](client, futures)
        assert_array_equal(got, self.expected)
