"""Computes classifier.json with NumPy alone, and writes the inputs and expected outputs that `./dev demo` uses."""

import json
import math
from pathlib import Path

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

HERE = Path(__file__).parent


def constant(name: str) -> NDArray[np.float64]:
    """One of the graph's "random" constants: the top 24 bits of each number from SplitMix64, scaled."""
    entry = json.loads((HERE / "classifier.json").read_text())["constants"][name]
    shape = json.loads(entry["type"].removeprefix("f32"))
    bits = np.arange(1, math.prod(shape) + 1, dtype=np.uint64) * 0x9E3779B97F4A7C15 + entry["random"]
    bits = (bits ^ (bits >> 30)) * 0xBF58476D1CE4E5B9
    bits = (bits ^ (bits >> 27)) * 0x94D049BB133111EB
    uniform = ((bits ^ (bits >> 31)) >> 40) / 2**23 - 1
    return np.array(uniform * entry.get("scale", 1), np.float32).astype(np.float64).reshape(shape)


def classify(image: NDArray[np.float32]) -> NDArray[np.float32]:
    padded = np.pad(image, [(0, 0), (0, 0), (1, 1), (1, 1)])
    windows = sliding_window_view(padded, (1, 1, 3, 3))[:, :, ::2, ::2, 0, 0]
    filtered = np.einsum("ncyxij,fcij->nfyx", windows, constant("filters")) + constant("filter_bias")[:, None, None]
    logits = np.maximum(filtered, 0).reshape(len(image), -1) @ constant("weights") + constant("bias")
    powers = np.exp(logits - logits.max(axis=1, keepdims=True))
    return np.array(powers / powers.sum(axis=1, keepdims=True), np.float32)


if __name__ == "__main__":
    images = np.random.default_rng(0).uniform(-1, 1, (2, 3, 16, 16)).astype(np.float32)
    np.savez(HERE / "classifier.inputs.npz", image=images)
    np.savez(HERE / "classifier.expected.npz", probabilities=classify(images))
