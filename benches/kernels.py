"""Times single kernels by the GPU's own clock, against cuBLAS and against the rate of a device-to-device copy."""

import argparse
import functools
import itertools
import json
import pathlib
import statistics
import tempfile
import time
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from tool import bench, kernsmith, print_table, relative_error
from torch.nn import functional

TYPES = {"f16": torch.float16, "f32": torch.float32}
SIDE = 4096
# Each op with its input's shape, far past any cache, and the same in PyTorch.
STREAMS: dict[str, tuple[list[int], Callable[..., Any]]] = {
    "Relu": ([8192, 8192], torch.relu),
    "Transpose": ([8192, 8192], torch.t),
    "Softmax": ([65536, 1024], lambda x: torch.softmax(x, -1)),
    "LayerNormalization": ([65536, 1024], lambda x, scale, bias: torch.layer_norm(x, [1024], scale, bias)),
}
HEADS = [1, 32, 4096, 128]
IMAGES = [32, 128, 128, 128]
ImageOp = tuple[dict[str, Any], list[list[int]], Callable[..., Any]]


def depthwise(side: int) -> ImageOp:
    node = {"op": "Conv", "attrs": {"group": 128, "pads": [side // 2] * 4}}
    return node, [[128, 1, side, side]], lambda x, w: functional.conv2d(x, w, padding="same", groups=128)


# Ops on IMAGES, which are channels last: each one's node, the shapes of its weights, and the same in PyTorch.
IMAGE_OPS: dict[str, ImageOp] = {
    "depthwise 3x3": depthwise(3),
    "depthwise 7x7": depthwise(7),
    "group norm": (
        {"op": "GroupNormalization", "attrs": {"num_groups": 32}},
        [[128], [128]],
        lambda x, scale, bias: functional.group_norm(x, 32, scale, bias),
    ),
    "global pool": ({"op": "GlobalAveragePool"}, [], lambda x: x.mean((2, 3), keepdim=True)),
}


def cuda_microseconds(work: Callable[[], object]) -> float:
    begun = time.perf_counter()
    while time.perf_counter() - begun < 0.5:  # the GPU's clocks fall while it idles
        work()
        torch.cuda.synchronize()
    events = [torch.cuda.Event(enable_timing=True) for _ in range(31)]
    for event in events:
        work()
        event.record()
    torch.cuda.synchronize()
    return float(statistics.median(1e3 * start.elapsed_time(end) for start, end in itertools.pairwise(events)))


def measure(
    node: dict[str, Any], dtype: str, inputs: list[Any], want: Any, channels_last: bool = False
) -> tuple[float, list[str]]:
    """The microseconds of one node's dispatches, and cells with their error and their kernels."""
    named = {f"x{position}": x.cpu().numpy() for position, x in enumerate(inputs)}
    types = {name: f"{dtype}{list(x.shape)}".replace(" ", "") for name, x in named.items()}
    nodes = [{**node, "inputs": list(named), "outputs": ["y"]}]
    if channels_last:
        nodes = [
            {"op": "Transpose", "inputs": ["x0"], "outputs": ["planes"], "attrs": {"perm": [0, 3, 1, 2]}},
            {**node, "inputs": ["planes", *list(named)[1:]], "outputs": ["result"]},
            {"op": "Transpose", "inputs": ["result"], "outputs": ["y"], "attrs": {"perm": [0, 2, 3, 1]}},
        ]
    graph = {"inputs": types, "nodes": nodes, "outputs": ["y"]}
    with tempfile.TemporaryDirectory() as scratch:
        model, module, given = (pathlib.Path(scratch, name) for name in ("g.json", "g.ksm", "in.npz"))
        model.write_text(json.dumps(graph))
        # An image's other operands are weights, which kernels may lay out beforehand.
        fixed = list(named)[1:] if channels_last else []
        for name in fixed:
            np.save(pathlib.Path(scratch, name), named.pop(name))
        weights = [word for name in fixed for word in ("--const", f"{name}={scratch}/{name}.npy")]
        np.savez(given, **named)
        kernsmith("gen", model, "-o", module, "--no-tuning", *weights)
        report, output = bench(module, given, "--seconds", 0.1, "--profile", pathlib.Path(scratch, "trace.json"))
    # Every seventh row is enough for the error, and much quicker.
    error = relative_error(np.asarray(output)[::7], want[::7].cpu().numpy())
    kernels = " + ".join(row["kernel"] for row in report["dispatches"])
    return sum(row["us"] for row in report["dispatches"]), [f"{error:.1e}", kernels]


def product_row(title: str, dtype: str) -> list[str]:
    a, b = (torch.randn(SIDE, SIDE, device="cuda").to(TYPES[dtype]) for _ in range(2))
    theirs = cuda_microseconds(lambda: a @ b.T)
    ours, cells = measure({"op": "Gemm", "attrs": {"transB": 1}}, dtype, [a, b], a.double() @ b.double().T)
    return [title, *(f"{2 * SIDE**3 / us / 1e6:.0f}" for us in (ours, theirs)), f"{theirs / ours:.2f}", *cells]


def stream_row(op: str, dtype: str) -> list[str]:
    shape, reference = STREAMS[op]
    shapes = [shape, shape[1:], shape[1:]] if op == "LayerNormalization" else [shape]
    inputs = [torch.randn(each, device="cuda").to(TYPES[dtype]) for each in shapes]
    copied = torch.empty_like(inputs[0])
    theirs = cuda_microseconds(lambda: copied.copy_(inputs[0]))
    ours, cells = measure({"op": op}, dtype, inputs, reference(*(x.double() for x in inputs)))
    rates = (f"{2 * copied.nbytes / us / 1e3:.0f}" for us in (ours, theirs))
    return [f"{op} {dtype}{shape}", *rates, f"{theirs / ours:.2f}", *cells]


def image_row(title: str) -> list[str]:
    node, shapes, reference = IMAGE_OPS[title]
    x, *weights = (torch.randn(shape, device="cuda").half() for shape in [IMAGES, *shapes])
    copied = torch.empty_like(x)
    copy_rate = 2 * x.nbytes / cuda_microseconds(lambda: copied.copy_(x))
    want = reference(x.permute(0, 3, 1, 2).float(), *(each.float() for each in weights)).permute(0, 2, 3, 1)
    ours, cells = measure(node, "f16", [x, *weights], want, channels_last=True)
    rate = (x.nbytes + 2 * want.numel()) / ours
    return [title, f"{rate / 1e3:.0f}", f"{copy_rate / 1e3:.0f}", f"{rate / copy_rate:.2f}", *cells]


def attention_row(is_causal: bool) -> list[str]:
    q, k, v = (torch.randn(HEADS, device="cuda").half() for _ in range(3))
    attend = functools.partial(functional.scaled_dot_product_attention, is_causal=is_causal)
    theirs = cuda_microseconds(lambda: attend(q, k, v))
    node = {"op": "Attention", "attrs": {"is_causal": int(is_causal)}}
    ours, cells = measure(node, "f16", [q, k, v], attend(q.float(), k.float(), v.float()))
    flops = 4 * q.numel() * HEADS[2]
    return ["causal" if is_causal else "no mask", f"{ours:.0f}", f"{flops / ours / 1e6:.0f}", f"{theirs:.0f}", *cells]


def main() -> None:
    products = (product_row(f"{dtype} {SIDE}x{SIDE}x{SIDE}", dtype) for dtype in TYPES)
    streams = (stream_row(op, dtype) for op in STREAMS for dtype in TYPES)
    tables = {
        "products": (["product", "TFLOP/s", "cuBLAS", "ratio"], products),
        "streams": (["op", "GB/s", "copy", "ratio"], streams),
        "images": (["op", "GB/s", "copy", "ratio"], (image_row(title) for title in IMAGE_OPS)),
        "attention": (["attention", "µs", "TFLOP/s", "PyTorch, µs"], (attention_row(each) for each in (False, True))),
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tables", nargs="+", default=list(tables), choices=list(tables))
    torch.backends.cuda.matmul.allow_fp16_reduced_precision_reduction = False
    for name in parser.parse_args().tables:
        headings, rows = tables[name]
        print_table([*headings, "error", "kernel"], rows)


if __name__ == "__main__":
    main()
