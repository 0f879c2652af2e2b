"""Races kernsmith, untuned, against PyTorch's CUDA graphs of the eager and of the compiled model, in f16.

Each model is prepared in a process of its own, and then they are timed in turn. FOLDER gets each one's ONNX file,
module and profile.
"""

import argparse
import json
import multiprocessing
import pathlib
import statistics
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from threading import Barrier, Lock
from typing import Any, NamedTuple

import numpy as np
import torch
import zoo
from models import halved
from tool import bench, kernsmith, print_table, relative_error

PEERS = ["eager", "compiled"]


class Timing(NamedTuple):
    ms: float
    error: float

    def __str__(self) -> str:
        return f"{self.ms:.3g} ({self.error:.1e})"


def median_ms(run: Callable[[], None]) -> float:
    begun, times = time.perf_counter(), list[float]()
    while time.perf_counter() - begun < 0.8:  # the GPU's clocks fall while it idles
        run()
    while sum(times) < 0.4:
        begun = time.perf_counter()
        run()
        times.append(time.perf_counter() - begun)
    return 1e3 * statistics.median(times)


class Entrant:
    def __init__(self, name: str, settings: argparse.Namespace) -> None:
        model, inputs = zoo.build(name)
        self.path, self.inputs = settings.folder / name, halved(inputs)
        self.want = model.cuda()(*(x.cuda() for x in inputs)).cpu().numpy()
        # Only the older exporter keeps a recurrent layer whole, and only in f32. torch.compile does not take one.
        is_recurrent = any(isinstance(layer, torch.nn.RNNBase) for layer in model.modules())
        if is_recurrent:
            self.export(model.cpu(), inputs, dynamo=False)
        else:
            self.export(model.cpu().half(), self.inputs, dynamo=True)
        precision = ["--precision", "f16"] if is_recurrent else []
        flags = ["--target", settings.target, "--no-tuning", *precision]
        kernsmith("gen", self.path.with_suffix(".onnx"), "-o", self.path.with_suffix(".ksm"), *flags)

        self.peers = {"eager": model.half().cuda().to(memory_format=torch.channels_last)}
        if not is_recurrent and not settings.no_compile:
            self.peers["compiled"] = torch.compile(self.peers["eager"], options={"freezing": True})
            self.peers["compiled"](*(x.cuda() for x in self.inputs))

    def export(self, model: Any, inputs: tuple[Any, ...], dynamo: bool) -> None:
        named = {f"x{position}": x.numpy() for position, x in enumerate(inputs)}
        np.savez(self.path.with_suffix(".npz"), **named)
        names = {"input_names": list(named), "output_names": ["y"]}
        file = self.path.with_suffix(".onnx")
        torch.onnx.export(
            model, inputs, file, opset_version=20, external_data=False, verbose=False, dynamo=dynamo, **names
        )

    def time_kernsmith(self) -> Timing:
        flags = ["--seconds", 0.3, "--profile", self.path.with_suffix(".trace.json")]
        report, output = bench(self.path.with_suffix(".ksm"), self.path.with_suffix(".npz"), *flags)
        self.path.with_suffix(".json").write_text(json.dumps(report))
        return Timing(report["median_ms"], relative_error(output, self.want))

    def time_peer(self, model: Callable[..., Any]) -> Timing:
        pinned = [x.pin_memory() for x in self.inputs]
        resident = [x.cuda() for x in pinned]
        torch.backends.cudnn.benchmark = True
        for _ in range(3):  # cuDNN chooses its kernels outside the graph
            model(*resident)
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            result = model(*resident)
        output = torch.empty_like(result, device="cpu", pin_memory=True)

        def run() -> None:
            for to, source in zip(resident, pinned, strict=True):
                to.copy_(source, non_blocking=True)
            graph.replay()
            output.copy_(result, non_blocking=True)
            torch.cuda.synchronize()

        return Timing(median_ms(run), relative_error(output.numpy(), self.want))


def compete(name: str, settings: argparse.Namespace, all_ready: Barrier, turn: Lock) -> dict[str, Timing]:
    torch.set_num_threads(1)
    torch.set_grad_enabled(False)
    torch.backends.cudnn.allow_tf32 = False
    try:
        entrant = Entrant(name, settings)
    finally:
        all_ready.wait()
    with turn:
        ours = entrant.time_kernsmith()
        return {"kernsmith": ours} | {peer: entrant.time_peer(model) for peer, model in entrant.peers.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=pathlib.Path)
    parser.add_argument("--models", nargs="+", default=zoo.NAMES, choices=zoo.NAMES)
    parser.add_argument("--target", default="device", help="as for gen, such as a target file with features removed")
    parser.add_argument("--no-compile", action="store_true", help="leave torch.compile out, which saves minutes")
    settings = parser.parse_args()
    settings.folder.mkdir(parents=True, exist_ok=True)

    context, count = multiprocessing.get_context("spawn"), len(settings.models)
    with context.Manager() as manager, ProcessPoolExecutor(count, context) as pool:
        all_ready, turn = manager.Barrier(count), manager.Lock()
        races = {name: pool.submit(compete, name, settings, all_ready, turn) for name in settings.models}
        results = {name: race.result() for name, race in races.items() if not race.exception()}

    ratios = {}
    for name, timings in results.items():
        ratios[name] = timings["kernsmith"].ms / min(timings[peer].ms for peer in PEERS if peer in timings)
    columns = ["kernsmith", *PEERS]
    rows = (
        [name, *(str(results[name].get(column, "")) for column in columns), f"{ratios[name]:.2f}"]
        for name in sorted(ratios, key=ratios.__getitem__)
    )
    print_table(["model", *columns, "over the faster"], rows)
    for race in races.values():
        race.result()
    print(f"The geometric mean of the last column is {statistics.geometric_mean(ratios.values()):.2f}.")


if __name__ == "__main__":
    main()
