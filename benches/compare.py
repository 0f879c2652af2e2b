"""Times the six models with kernsmith and its peers, on one GPU, from host input to host output.

It builds the models that FOLDER lacks, prints a table of milliseconds with the error beside each, and writes
results.json and chart.svg there. It needs an NVIDIA GPU and the packages of requirements.txt.
"""

import argparse
import json
import os
import pathlib
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from chart import draw
from tool import HERE, bench, kernsmith, print_table, relative_error

NAMES = ["resnet50_b1", "mobilenetv2_b1", "bert_b1", "vit_b1", "resnet50_b32", "bert_b32"]
PEERS = ["torch", "ort-webgpu", "ncnn"]
COLUMNS = {
    "f16": ["kernsmith f16 tuned", "kernsmith f16", "torch f16 CUDA graph", "ort-webgpu f16", "ncnn vulkan f16"],
    "f32": ["kernsmith f32 tuned", "ort-webgpu f32"],
}

# Milliseconds and the error, by model and then by who ran it.
Results = dict[str, dict[str, tuple[float, float]]]


def build_models(folder: pathlib.Path, names: list[str]) -> None:
    def build(name: str) -> None:
        threads = {"OMP_NUM_THREADS": str(max(1, (os.cpu_count() or 1) // len(names)))}
        subprocess.run([sys.executable, HERE / "models.py", folder, name], check=True, env=os.environ | threads)

    with ThreadPoolExecutor() as pool:
        list(pool.map(build, [name for name in names if not (folder / f"{name}.f16.onnx").exists()]))


def time_kernsmith(folder: pathlib.Path, name: str, budget: float) -> dict[str, tuple[float, float]]:
    tuning, module, times = folder / "kernels.tuning", folder / "model.ksm", {}
    for precision, is_tuned in [("f16", True), ("f16", False), ("f32", True)]:
        if is_tuned:
            kernsmith("tune", folder / f"{name}.{precision}.onnx", "--tuning", tuning, "--budget", budget)
        flags = ["--tuning", tuning] if is_tuned else ["--no-tuning"]
        kernsmith("gen", folder / f"{name}.{precision}.onnx", "-o", module, *flags)
        report, output = bench(module, folder / f"{name}.{precision}.npz", "--seconds", 0.5)
        error = relative_error(output, np.load(folder / f"{name}.want.npy"))
        times[f"kernsmith {precision}{' tuned' if is_tuned else ''}"] = (report["median_ms"], error)
    return times


def time_peer(folder: pathlib.Path, peer: str, results: Results) -> None:
    """Each peer has a process of its own, and one that fails leaves its cells empty."""
    command = [sys.executable, str(HERE / "peers.py"), peer, str(folder), *results]
    for line in subprocess.run(command, check=False, stdout=subprocess.PIPE, text=True).stdout.splitlines():
        if row := re.fullmatch(r"(\S+) +(.+?) +([\d.]+) ms  error (\S+)", line):
            results[row[1]][row[2]] = (float(row[3]), float(row[4]))
        else:
            print(line, file=sys.stderr)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=pathlib.Path)
    parser.add_argument("--models", nargs="+", default=NAMES, choices=NAMES)
    parser.add_argument("--peers", nargs="*", default=PEERS, choices=PEERS)
    parser.add_argument("--budget", type=float, default=120, help="seconds of tuning for each model and precision")
    options = parser.parse_args()
    folder = options.folder.resolve()
    build_models(folder, options.models)

    results: Results = {}
    for name in options.models:
        results[name] = time_kernsmith(folder, name, options.budget)
        print(name, results[name], file=sys.stderr, flush=True)
    for peer in options.peers:
        time_peer(folder, peer, results)
        (folder / "results.json").write_text(json.dumps(results, indent=1))

    def cell(timed: tuple[float, float] | None) -> str:
        return f"{timed[0]:.3g} ({timed[1]:.1e})" if timed else ""

    for columns in COLUMNS.values():
        print_table(
            ["model", *columns], ([name, *(cell(row.get(who)) for who in columns)] for name, row in results.items())
        )
    times = {name: {who: row[who][0] for who in COLUMNS["f16"] if who in row} for name, row in results.items()}
    (folder / "chart.svg").write_text(draw(times, COLUMNS["f16"]))


if __name__ == "__main__":
    main()
