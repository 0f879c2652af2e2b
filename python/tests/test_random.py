"""Seeds."""

import json
import unittest

import numpy as np

import kernsmith

NOISE = json.dumps(
    {"inputs": {}, "nodes": [{"op": "RandomNormal", "outputs": ["y"], "attrs": {"shape": [8]}}], "outputs": ["y"]}
).encode()


class Seeds(unittest.TestCase):
    def test_a_seed_repeats_runs_that_differ_from_one_another(self) -> None:
        session = kernsmith.InferenceSession(NOISE, seed=7)
        first, second = session.run(None, {}), session.run(None, {})
        self.assertFalse(np.array_equal(first, second))
        session.set_seed(7)
        np.testing.assert_array_equal(session.run(None, {}), first)
        with self.assertRaisesRegex(ValueError, "a seed is an integer"):
            session.set_seed(-1)
