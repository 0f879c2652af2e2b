"""NumPy's word on the built-in ops whose meaning no short graph of other ops can state.

    python tests/references.py write          writes the arrays that their entries name, below templates/
    python tests/references.py check [OP..]   runs every case of `op check` against these functions

Each takes an op's inputs and attributes, as `kernsmith.check` gives them.
"""

import itertools
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Ints = list[int]
TEMPLATES = Path(__file__).parents[1] / "templates"
NOWHERE = 2**32 - 1


def pivots(x: Array) -> Array:
    work, found = x.astype(np.float64), np.zeros(x.shape[:2])
    for matrix, done in np.ndindex(found.shape):
        a = work[matrix]
        best = done + int(np.abs(a[done:, done]).argmax())
        a[[done, best]] = a[[best, done]]
        found[matrix, done] = a[done, done] if best == done else -a[done, done]
        a[done + 1 :] -= np.outer(a[done + 1 :, done] / a[done, done], a[done])
    return found


def places(indices: Array, strides: Ints, limits: Ints, steps: Ints) -> Array:
    own = np.tensordot(strides, np.indices(indices.shape[:-1]), 1)
    return np.ravel(own + indices % limits @ steps).astype(np.int32)


def non_zero(x: Array) -> Array:
    return np.array(x.nonzero(), np.int32)


def pad(x: Array, fill: Array | None, before: Ints, after: Ints, mode: Any) -> Array:
    margins = list(zip(before, after, strict=True))
    if mode == "constant":
        return np.pad(x, margins, constant_values=0 if fill is None else fill.item())
    return np.asarray(np.pad(x, margins, mode))


def decode_mxfp4(x: Array) -> Array:
    blocks, levels = x.reshape(-1, 17), np.array([0, 0.5, 1, 1.5, 2, 3, 4, 6])
    codes = np.concatenate([blocks[:, 1:] & 15, blocks[:, 1:] >> 4], axis=1)
    numbers = np.where(codes < 8, 1, -1) * levels[codes % 8] * 2.0 ** (blocks[:, :1].astype(int) - 127)
    return np.asarray(numbers, np.float32)


def pack(x: Array, radix: int, group: int, width: int, count: int) -> Array:
    words = np.zeros((x.shape[0], count, x.shape[2]), np.uint32)
    for outer, inner in np.ndindex(x.shape[0], x.shape[2]):
        digits = enumerate(x[outer, :, inner].tolist())
        bits = sum(digit * radix ** (k % group) << k // group * width for k, digit in digits)
        words[outer, :, inner] = [bits >> 32 * word & 0xFFFFFFFF for word in range(count)]
    return words


def unpack(x: Array, radix: int, group: int, width: int, count: int) -> Array:
    digits = np.zeros((x.shape[0], count, x.shape[2]), np.uint8)
    for outer, inner in np.ndindex(x.shape[0], x.shape[2]):
        bits = int.from_bytes(x[outer, :, inner].tobytes(), "little")
        numbers = [(bits >> k // group * width) % 2**width for k in range(count)]
        digits[outer, :, inner] = [number // radix ** (k % group) % radix for k, number in enumerate(numbers)]
    return digits


def first_entries(values: Array, where: Array, count: int) -> tuple[Array, Array]:
    """The `count` greatest of the last axis, of equals the earliest, and after them what lies nowhere."""
    order = np.lexsort((where, -values, where == NOWHERE))[..., :count]
    return np.take_along_axis(values, order, -1), np.take_along_axis(where, order, -1).astype(np.uint32)


def in_runs(x: Array, length: int, padding: int) -> Array:
    """A matrix with each row cut into runs."""
    runs = -(-x.shape[1] // length)
    padded = np.pad(x, [(0, 0), (0, runs * length - x.shape[1])], constant_values=padding)
    return padded.reshape(len(x), runs, length)


def sort_blocks(x: Array, keep: int) -> tuple[Array, Array]:
    block = min(1 << (x.shape[1] - 1).bit_length(), 512)
    return first_entries(in_runs(x, block, 0), in_runs(np.indices(x.shape)[1], block, NOWHERE), keep)


def merge_runs(x: Array, places: Array, keep: int) -> tuple[Array, Array]:
    rows, pair = (len(x), x.shape[1] * x.shape[2]), 2 * x.shape[2]
    return first_entries(in_runs(x.reshape(rows), pair, 0), in_runs(places.reshape(rows), pair, NOWHERE), keep)


def stretches(x: Array, parts: int) -> list[slice]:
    length = 4 * -(-x.shape[1] // (4 * parts))
    return [slice(part * length, (part + 1) * length) for part in range(parts)]


def given_places(x: Array, places: Array, parts: int) -> tuple[Array, Array]:
    x, places, parts_of = x.swapaxes(1, 2), places.swapaxes(1, 2), stretches(x, parts)
    values, where = zip(*(first_entries(x[..., part], places[..., part], 1) for part in parts_of), strict=True)
    return np.concatenate(values, -1).swapaxes(1, 2), np.concatenate(where, -1).swapaxes(1, 2)


def pooled_moments(x: Array, variances: Array, counts: Array, parts: int) -> tuple[Array, Array]:
    def means(values: Array) -> Array:
        return np.stack([np.average(values[:, part], 1, counts[:, part]) for part in stretches(x, parts)], 1)

    return means(x), means(variances + x**2) - means(x) ** 2


def scan(x: Array, carry: Array | None, parts: int, exclusive: int = 0, reverse: int = 0) -> Array:
    totals = np.zeros(x.shape)
    for part, places in enumerate(stretches(x, parts)):
        stretch = np.arange(x.shape[1])[places][:: -1 if reverse else 1]
        totals[:, stretch] = x[:, stretch].cumsum(1, dtype=np.float64) - exclusive * x[:, stretch]
        totals[:, stretch] += 0 if carry is None else carry[:, [part]]
    return totals


def resample(x: Array, sources: Array, weights: Array, taps: Ints, shape: Ints) -> Array:
    start = 0
    for axis in np.flatnonzero(taps):
        table = slice(start, start := start + shape[axis] * taps[axis])
        picked = np.moveaxis(x, axis, -1)[..., sources[table]] * weights[table]
        x = np.moveaxis(picked.reshape(*picked.shape[:-1], shape[axis], taps[axis]).sum(-1), -1, axis)
    return x


def bilinear(image: Array, rows: Array, columns: Array) -> Array:
    """[row, column, channel] at these places, with zeros around it."""
    down = np.maximum(1 - np.abs(rows[..., None] - np.arange(image.shape[0])), 0)
    across = np.maximum(1 - np.abs(columns[..., None] - np.arange(image.shape[1])), 0)
    return np.asarray(np.einsum("...h,...w,hwc->...c", down, across, image))


def grid_sample(x: Array, grid: Array) -> Array:
    pixels = ((grid[..., ::-1].astype(np.float64) + 1) * x.shape[2:4] - 1) / 2
    return np.array([[bilinear(plane, *at.T) for plane in planes] for planes, at in zip(x, pixels, strict=True)])


def regions(x: Array, boxes: Array, images: Array, output: Ints, scale: float) -> Array:
    pooled = np.zeros((len(boxes), x.shape[1], *output, x.shape[4]))
    for box, plane, *place in np.ndindex(pooled.shape[:-1]):
        start, end = boxes[box, [1, 0]] * scale, boxes[box, [3, 2]] * scale
        size = np.maximum(end - start, 1) / output
        within = [(np.arange(count) + 0.5) / count for count in np.ceil(size)]
        at = start + (place + np.array(list(itertools.product(*within)))) * size
        is_near = ((at >= -1) & (at <= x.shape[2:4])).all(-1, keepdims=True)
        samples = bilinear(x[images[box], plane], *at.clip(0, np.subtract(x.shape[2:4], 1)).T)
        pooled[(box, plane, *place)] = (samples * is_near).mean(0)
    return pooled


def window_places(kernel: Ints, strides: Ints, dilations: Ints, before: Ints, output: Ints, **_: Any) -> Array:
    """[window, tap, axis]"""
    corners = np.array(list(np.ndindex(*output))) * strides - before
    return np.asarray(corners[:, None] + np.array(list(np.ndindex(*kernel))) * dilations)


def patches(x: Array, padding: Any, **window: Any) -> Array:
    """[batch, window, tap, channel] of channels-last images."""
    at = window_places(**window)
    is_inside = ((at >= 0) & (at < x.shape[1:3])).all(-1, keepdims=True)
    rows, columns = np.moveaxis(at * is_inside, -1, 0)
    return np.where(is_inside, x[:, rows, columns], padding)


def deformed_rows(x: Array, offsets: Array, mask: Array | None, **window: Any) -> Array:
    regular = window_places(**window)
    moved = regular + offsets.reshape(len(x), *regular.shape)
    rows = np.array([bilinear(image, at[..., 0], at[..., 1]) for image, at in zip(x, moved, strict=True)])
    rows *= 1 if mask is None else mask.reshape(*rows.shape[:3], 1)
    return rows.reshape(1, len(x) * len(regular), -1)


def byte_conv(a: Array, b: Array, a_zero: Array, b_zero: Array, **window: Any) -> Array:
    zeros = a_zero.astype(np.int32).reshape(a.shape[1], -1, 1, 1)
    rows = (patches(a[0], zeros, **window) - zeros).reshape(1, -1, b.shape[2])
    return np.asarray(rows @ (b.astype(np.int32) - b_zero[..., None]).transpose(0, 2, 1), np.int32)


def pool(x: Array, kind: str, power: int = 0, steps: Ints | None = None, **window: Any) -> Array:
    taps = patches(x, np.nan, **window)
    if kind == "argmax":
        within = window_places(**window) @ np.array(steps)
        planes = np.arange(x.shape[0] * x.shape[3]).reshape(len(x), 1, -1) * x.shape[1] * x.shape[2]
        pooled = planes + within[np.arange(len(within))[:, None], np.nanargmax(taps, 2)]
    elif kind == "norm":
        pooled = np.nansum(np.abs(taps) ** power, 2) ** (1 / power)
    else:
        pooled = np.nanmax(taps, 2) if kind == "max" else np.nanmean(taps, 2)
    return np.asarray(pooled).reshape(len(x), *window["output"], x.shape[3])


def col2im(x: Array, image: Ints, **window: Any) -> Array:
    at, sums = window_places(**window), np.zeros((len(x), *image))
    for number, tap in np.argwhere(((at >= 0) & (at < image)).all(-1)):
        sums[(slice(None), *at[number, tap])] += x[:, tap, number]
    return sums


def linear_attention(
    q: Array, k: Array, v: Array, first: Array, kept: Array | None, beta: Array | None
) -> tuple[Array, Array, Array]:
    state, states = first.astype(np.float64), []
    for token in range(q.shape[1]):
        key, update = k[:, token, ..., None], v[:, token, :, None]
        state = state if kept is None else state * kept[:, token, ..., None]
        if beta is not None:
            update = beta[:, token, :, None, None] * (update - (state * key).sum(-2, keepdims=True))
        state = state + key * update
        states.append(state)
    trace = np.stack(states, 1)
    return q @ trace, state, trace


def recur(x: Array, r: Array, h: Array, c: Array, lengths: Array | None, extra: Array | None) -> Array:
    """A plain cell, forwards."""
    given = np.zeros((len(x), *h.shape))
    for time in range(len(x)):
        h = np.tanh(x[time, :, :, 0] + h @ r[0, 0].T)
        given[time] = h if lengths is None else h * (time < lengths)[:, None, None]
    return given


def fourier_stage(x: Array, roots: Array, radix: int, span: int, kept: int) -> Array:
    count, joined = len(roots), radix * span
    place, part = np.arange(kept)[:, None], np.arange(radix)
    numbers = (x @ [1, 1j])[:, place // joined * span + place % span + part * (count // radix)]
    factors = (roots @ [1, 1j])[part * (place % joined) * (count // joined) % count]
    sums = (numbers * factors).sum(2)
    return np.stack([sums.real, sums.imag], -1)


FUNCTIONS: dict[str, Callable[..., Any]] = {
    "ks.ByteConv": byte_conv,
    "ks.Col2Im": col2im,
    "ks.DecodeBlocks": decode_mxfp4,
    "ks.DeformedRows": deformed_rows,
    "ks.FourierStage": fourier_stage,
    "ks.GridSample": grid_sample,
    "ks.LinearAttention": linear_attention,
    "ks.MergeRuns": merge_runs,
    "ks.NonZero": non_zero,
    "ks.Pack": pack,
    "ks.Pad": pad,
    "ks.Pivots": pivots,
    "ks.Places": places,
    "ks.Pool": pool,
    "ks.Recur": recur,
    "ks.Regions": regions,
    "ks.Resample": resample,
    "ks.Scan": scan,
    "ks.SortBlocks": sort_blocks,
    "ks.Unpack": unpack,
}

OUTPUTS: dict[Callable[..., Any], tuple[str, ...]] = {
    given_places: ("y", "place"),
    linear_attention: ("y", "last", "trace"),
    merge_runs: ("y", "place"),
    pooled_moments: ("mean", "variance"),
    sort_blocks: ("y", "place"),
}


@dataclass
class Stored:
    """One file of arrays. Its attributes are those of the op's example and of the reference that names it."""

    path: str
    function: Callable[..., Any]
    inputs: dict[str, Array | None]
    attrs: dict[str, Any]
    outputs: tuple[str, ...]

    def arrays(self) -> dict[str, Any]:
        results = self.function(**self.inputs, **self.attrs)
        results = results if isinstance(results, tuple) else (results,)
        named = self.inputs | dict(zip(self.outputs, results, strict=True))
        given = {name: array for name, array in named.items() if array is not None}
        return {name: array.astype(np.float32) if array.dtype.kind == "f" else array for name, array in given.items()}


def stored() -> Iterator[Stored]:
    # Unlike NumPy's newer generators, this one promises the same numbers in every version.
    random = np.random.RandomState(0)

    def floats(*shape: int) -> Array:
        return random.uniform(-1, 1, shape).astype(np.float32)

    def ints(dtype: str, least: int, end: int, *shape: int) -> Array:
        return np.asarray(random.randint(least, end, shape), dtype)

    def case(path: str, function: Callable[..., Any], attrs: dict[str, Any], **inputs: Array | None) -> Stored:
        return Stored(path, function, inputs, attrs, OUTPUTS.get(function, ("y",)))

    yield case("matmul/pivots_small", pivots, {}, x=floats(5, 3, 3))
    yield case("matmul/pivots_large", pivots, {}, x=floats(2, 11, 11))

    tuples = {"strides": [72, 0], "limits": [8, 9], "steps": [9, 1]}
    yield case("movement/places", places, tuples, indices=ints("i8", -8, 8, 3, 7, 2))
    yield case("movement/non_zero", non_zero, {}, x=floats(9, 300) > 0.9)
    for mode in ("constant", "edge", "reflect", "wrap"):
        margins, fill = {"before": [1, 0], "after": [2, 5], "mode": mode}, floats(1) if mode == "constant" else None
        yield case(f"movement/pad_{mode}", pad, margins, x=floats(3, 7), fill=fill)

    blocks = np.concatenate([ints("u1", 120, 135, 5, 1), ints("u1", 0, 256, 5, 16)], axis=1)
    yield case("quantize/mxfp4", decode_mxfp4, {}, x=blocks.ravel())
    yield case("quantize/pack", pack, {"radix": 16, "group": 1, "width": 4, "count": 9}, x=ints("u1", 0, 16, 3, 67, 2))
    threes = {"radix": 3, "group": 5, "width": 8, "count": 67}
    yield case("quantize/unpack", unpack, threes, x=ints("u1", 0, 243, 3, 14, 2))

    yield case("reduce/sort_blocks", sort_blocks, {"keep": 5}, x=floats(2, 600).round(1))
    runs = -np.sort(floats(2, 3, 4)), random.permutation(24).reshape(2, 3, 4).astype(np.uint32)
    yield case("reduce/merge_runs", merge_runs, {"keep": 6}, x=runs[0], places=runs[1])
    yield case("reduce/scan", scan, {"parts": 2}, x=floats(1, 301, 2), carry=floats(1, 2, 2))
    backwards = {"parts": 2, "exclusive": 1, "reverse": 1}
    yield case("reduce/scan_backwards", scan, backwards, x=floats(1, 37, 9), carry=None)

    tables, sources = {"taps": [0, 2, 2, 0], "shape": [2, 5, 13, 4]}, ints("u4", 0, 3, 36)
    yield case("sample/resample", resample, tables, x=floats(2, 3, 4, 4), sources=sources, weights=floats(36))
    yield case("sample/grid_sample", grid_sample, {}, x=floats(2, 1, 5, 7, 4), grid=1.2 * floats(2, 19, 2))
    bins, images = {"output": [2, 3], "scale": 8.0}, ints("i8", 0, 2, 9)
    boxes = np.sort(floats(9, 2, 2) + 0.4, 1).reshape(9, 4)
    yield case("sample/regions", regions, bins, x=floats(2, 1, 9, 11, 2), boxes=boxes, images=images)

    window = {"kernel": [3, 3], "strides": [1, 2], "dilations": [1, 1], "before": [1, 1], "output": [9, 6]}
    moves = {"x": floats(1, 5, 7, 2), "offsets": floats(1, 5, 4, 18), "mask": floats(1, 5, 4, 9)}
    yield case("sample/deformed_rows", deformed_rows, window | {"output": [5, 4]}, **moves)
    left = {"a": ints("u1", 0, 256, 1, 1, 9, 11, 8), "a_zero": ints("u1", 0, 256, 1, 54)}
    right = {"b": ints("i1", -128, 128, 1, 5, 72), "b_zero": ints("i1", -128, 128, 1, 5)}
    yield case("quantize/byte_conv", byte_conv, window, **left, **right)
    yield case("window/col2im", col2im, window | {"image": [9, 11]}, x=floats(1, 9, 54))
    for kind in ("max", "mean", "norm", "argmax"):
        attrs = window | {"kind": kind, "power": 3, "steps": [11, 1]}
        yield case(f"window/pool_{kind}", pool, attrs, x=floats(1, 9, 11, 2))

    tokens = {"q": floats(1, 5, 2, 2, 4), "k": floats(1, 5, 2, 4), "v": floats(1, 5, 2, 3), "first": floats(1, 2, 4, 3)}
    gates = {"kept": floats(1, 5, 2, 4), "beta": floats(1, 5, 2)}
    yield case("sequence/linear_attention", linear_attention, {}, **tokens, **gates)
    layer = {"x": floats(3, 2, 1, 1, 5), "r": floats(1, 1, 5, 5), "h": floats(2, 1, 5), "c": floats(2, 1, 5)}
    yield case("sequence/recur", recur, {}, **layer, lengths=np.array([3, 2], np.int32), extra=None)
    stage = {"radix": 5, "span": 4, "kept": 60}
    yield case("signal/fourier_stage", fourier_stage, stage, x=floats(2, 60, 1, 2), roots=floats(60, 1, 2))

    shuffled = random.permutation(134).reshape(1, 67, 2).astype(np.uint32)
    yield case("reduce/given_places", given_places, {"parts": 2}, x=floats(1, 67, 2).round(1), places=shuffled)
    spreads = {"variances": floats(1, 67, 2) ** 2, "counts": ints("u4", 1, 9, 1, 67, 2)}
    yield case("reduce/pooled_moments", pooled_moments, {"parts": 2}, x=floats(1, 67, 2), **spreads)


def file_of(case: Stored) -> Path:
    family, name = case.path.split("/")
    return TEMPLATES / family / "references" / f"{name}.npz"


def main(words: list[str]) -> None:
    if words == ["write"]:
        for case in stored():
            file_of(case).parent.mkdir(exist_ok=True)
            np.savez_compressed(file_of(case), **case.arrays())
    elif words[:1] == ["check"]:
        import kernsmith

        for op in words[1:] or FUNCTIONS:
            print(kernsmith.check(op, reference=FUNCTIONS[op]))
    else:
        sys.exit(__doc__)


if __name__ == "__main__":
    main(sys.argv[1:])
