"""Times the cookbook's 4-bit matmul beside the built-in one on f16, by the GPU's own clock."""

import argparse
import json
import pathlib
import re
import tempfile

import numpy as np
from numpy.typing import NDArray
from tool import HERE, bench, kernsmith, print_table, relative_error


def write_recipe(folder: pathlib.Path) -> None:
    page = (HERE.parent / "docs/cookbook.md").read_text()
    for name, text in re.findall(r"my_ops/q4/(\S+)\n(.*?)```", page, re.DOTALL):
        (folder / name).write_text(text)


def measure(node: dict[str, object], inputs: dict[str, NDArray[np.generic]], want: NDArray[np.generic]) -> list[float]:
    """The microseconds of one node's dispatches, and the error of its first rows."""
    types = {name: f"{x.dtype}{list(x.shape)}" for name, x in inputs.items()}
    graph = {"inputs": types, "nodes": [{**node, "inputs": list(inputs), "outputs": ["y"]}], "outputs": ["y"]}
    with tempfile.TemporaryDirectory() as scratch:
        folder = pathlib.Path(scratch)
        model, module, given = (folder / name for name in ("g.json", "g.ksm", "in.npz"))
        write_recipe(folder)
        model.write_text(json.dumps(graph))
        np.savez(given, allow_pickle=False, **inputs)
        kernsmith("gen", model, "-o", module, "--no-tuning", "--ops", folder)
        report, output = bench(module, given, "--seconds", 0.1, "--profile", folder / "trace.json")
    return [sum(row["us"] for row in report["dispatches"]), relative_error(np.asarray(output)[: len(want)], want)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--side", type=int, default=4096, help="M, N and K; a multiple of 32")
    side, random = parser.parse_args().side, np.random.default_rng(0)
    a = random.standard_normal((side, side)).astype(np.float16)
    pairs = random.integers(0, 256, (side, side // 2), np.uint8)
    scales = (random.uniform(0.5, 1.5, (side, side // 32)) / side**0.5).astype(np.float16)
    weights = (np.stack([pairs & 15, pairs >> 4], -1).reshape(side, side) - 8.0) * np.repeat(scales, 32, 1)
    want = a[:256].astype(np.float64) @ weights.T

    rows = {
        "f16": measure({"op": "Gemm", "attrs": {"transB": 1}}, {"a": a, "b": weights.astype(np.float16)}, want),
        "4 bits": measure({"op": "acme.Q4MatMul"}, {"a": a, "codes": pairs.view(np.uint32), "scales": scales}, want),
    }
    cells = ([name, f"{us:.0f}", f"{rows['f16'][0] / us:.2f}", f"{error:.1e}"] for name, (us, error) in rows.items())
    print_table(["weights", "µs", "of f16's speed", "error"], cells)


if __name__ == "__main__":
    main()
