"""Measures `gen` itself: its time and peak memory, how it grows with a graph, and how tightly it packs activations.

FOLDER holds the models that models.py writes. It needs no GPU, and runs on Linux.
"""

import argparse
import json
import os
import pathlib
import re
import statistics
import subprocess
import tempfile
import time

from tool import TOOL, kernsmith, print_table


def generate(model: pathlib.Path, scratch: pathlib.Path) -> tuple[float, float]:
    """Seconds and peak megabytes, each the median of three runs. `gen` keeps no cache between runs."""
    runs = []
    for _ in range(3):
        begun = time.perf_counter()
        command = [TOOL, "gen", str(model), "-o", str(scratch / "m.ksm"), "--target", "nvidia", "--no-tuning"]
        _, status, usage = os.wait4(subprocess.Popen(command, stdout=subprocess.DEVNULL).pid, 0)
        if status:
            raise SystemExit(f"gen failed on {model}")
        runs.append((time.perf_counter() - begun, usage.ru_maxrss * 1024 / 1e6))
    return statistics.median(run[0] for run in runs), statistics.median(run[1] for run in runs)


def layers(count: int) -> str:
    """A graph of residual layers with four nodes each, and weights of their own."""
    nodes = []
    for k in range(count):
        steps = [("MatMul", [f"x{k}", f"w{k}"], f"p{k}"), ("Relu", [f"p{k}"], f"r{k}")]
        steps += [("Add", [f"r{k}", f"x{k}"], f"s{k}"), ("Softmax", [f"s{k}"], f"x{k + 1}")]
        nodes += [{"op": op, "inputs": inputs, "outputs": [output]} for op, inputs, output in steps]
    weights = {f"w{k}": {"type": "f16[64,64]", "random": k} for k in range(count)}
    return json.dumps({"inputs": {"x0": "f16[64,64]"}, "constants": weights, "nodes": nodes, "outputs": [f"x{count}"]})


def model_row(model: pathlib.Path, scratch: pathlib.Path) -> list[str]:
    seconds, peak = generate(model, scratch)
    kernsmith("gen", model, "-o", scratch / "m.ksm", "--target", "nvidia", "--no-tuning", "--dump-dir", scratch)
    memory = re.search(r"(\d+) bytes of scratch, at most (\d+) live", (scratch / "plan.txt").read_text())
    assert memory, "plan.txt gives the memory"
    planned, live, size = int(memory[1]), int(memory[2]), model.stat().st_size
    return [
        model.stem,
        f"{seconds:.2f}",
        f"{size / 1e6:.0f}",
        f"{peak:.0f}",
        f"{planned / 1e6:.2f}",
        f"{planned / live:.2f}",
    ]


def growth_row(count: int, scratch: pathlib.Path) -> list[str]:
    (scratch / "layers.json").write_text(layers(count))
    return [str(4 * count), f"{generate(scratch / 'layers.json', scratch)[0]:.2f}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=pathlib.Path)
    models = sorted(parser.parse_args().folder.glob("*.f16.onnx"))
    with tempfile.TemporaryDirectory() as name:
        headings = ["model", "seconds", "file MB", "peak MB", "activations MB", "over the most live"]
        print_table(headings, (model_row(model, pathlib.Path(name)) for model in models))
        print_table(["nodes", "seconds"], (growth_row(count, pathlib.Path(name)) for count in (250, 2500)))


if __name__ == "__main__":
    main()
