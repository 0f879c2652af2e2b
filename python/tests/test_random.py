"""Seeds."""

import json

import numpy as np
import pytest

import kernsmith

NOISE = json.dumps(
    {"inputs": {}, "nodes": [{"op": "RandomNormal", "outputs": ["y"], "attrs": {"shape": [8]}}], "outputs": ["y"]}
).encode()


def test_a_seed_repeats_runs_that_differ_from_one_another() -> None:
    session = kernsmith.InferenceSession(NOISE, seed=7)
    first, second = session.run(None, {}), session.run(None, {})
    assert not np.array_equal(first, second)
    session.set_seed(7)
    assert np.array_equal(session.run(None, {}), first)
    with pytest.raises(ValueError, match="a seed is an integer"):
        session.set_seed(-1)
