"""Forks, signals and a host that is short of memory. Each script runs in a process of its own."""

import subprocess
import sys
import textwrap
import unittest

PRELUDE = """
import json, os, resource, signal, sys
import numpy as np
import kernsmith

def graph(inputs, *nodes):
    nodes = [{"op": op, "inputs": names, "outputs": [output]} for op, names, output in nodes]
    return json.dumps({"inputs": inputs, "nodes": nodes, "outputs": ["y"]}).encode()

NEGATE = graph({"x": "f32[n]"}, ("Neg", ["x"], "y"))
X = {"x": np.ones(4, np.float32)}
"""


class Process(unittest.TestCase):
    def printed(self, script: str) -> str:
        command = [sys.executable, "-c", PRELUDE + textwrap.dedent(script)]
        done = subprocess.run(command, capture_output=True, text=True, timeout=100, check=False)
        self.assertEqual(done.returncode, 0, done.stderr)
        return done.stdout

    def test_a_forked_child_is_told_what_to_do_and_can_exit(self) -> None:
        printed = self.printed("""
            def in_child(work):
                if not (child := os.fork()):
                    signal.alarm(30)
                    try:
                        print(work(), flush=True)
                    except RuntimeError as error:
                        print(error, flush=True)
                    sys.exit(7)
                assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 7

            in_child(lambda: kernsmith.InferenceSession(NEGATE).run(None, X)[0])
            session = kernsmith.InferenceSession(NEGATE)
            session.run(None, X)
            array = session.to_device(X["x"])
            in_child(lambda: session.run(None, X))
            in_child(lambda: kernsmith.InferenceSession(NEGATE).run(None, X))
            in_child(lambda: session.to_device(X["x"]))
            in_child(array.numpy)
            print(session.run(None, X)[0])
        """)
        before_any_use, *refusals, parent = printed.splitlines()
        self.assertEqual([before_any_use, parent], ["[-1. -1. -1. -1.]"] * 2)
        self.assertEqual(['get_context("spawn")' in refusal for refusal in refusals], [True] * 4, refusals)

    def test_an_output_that_the_host_has_no_room_for_is_a_memory_error(self) -> None:
        """The room shrinks until neither of the output's two copies can be made."""
        printed = self.printed("""
            session = kernsmith.InferenceSession(graph({"x": "f32[1]", "s": "i64[1]"}, ("Expand", ["x", "s"], "y")))
            feed = {"x": np.ones(1, np.float32), "s": np.array([25_000_000])}
            session.run(None, feed)
            used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
            for room in (150_000_000, 50_000_000):
                resource.setrlimit(resource.RLIMIT_AS, (used + room, resource.RLIM_INFINITY))
                try:
                    session.run(None, feed)
                except MemoryError:
                    print("no room")
            resource.setrlimit(resource.RLIMIT_AS, (resource.RLIM_INFINITY,) * 2)
            print(session.run(None, feed)[0][-1])
        """)
        self.assertEqual(printed, "no room\nno room\n1.0\n")

    def test_ctrl_c_is_heard_before_the_pipelines_are_built(self) -> None:
        """The signal comes while the first kernel is compiled. A run that went on would add to the sum."""
        printed = self.printed("""
            session = kernsmith.InferenceSession(graph({"x": "f32[n]", "sum": "f32[n]"}, ("Add", ["x", "sum"], "y")))
            total = session.to_device(np.zeros(4, np.float32))
            run = lambda: session.run(None, {**X, "sum": total}, into={"y": total})
            signal.signal(signal.SIGALRM, signal.default_int_handler)
            try:
                signal.setitimer(signal.ITIMER_REAL, 0.01)
                run()
            except KeyboardInterrupt:
                print(total.numpy())
            run()
            print(total.numpy())
        """)
        self.assertEqual(printed, "[0. 0. 0. 0.]\n[1. 1. 1. 1.]\n")
