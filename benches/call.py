"""The time of a repeated call of a `Kernel` on device arrays, from Python: python benches/call.py

It fails if a call on a small array takes over 100 µs, which is only to be expected of a GPU.
"""

import statistics
import sys
import time
from collections.abc import Callable

import numpy as np

import kernsmith

SOURCE = """layout(local_size_x = 256) in;
void main() { if (THREAD_INDEX < y_LEN) store_y(THREAD_INDEX, load_x(THREAD_INDEX) * 0.5); }"""
SIZES = (1 << 10, 1 << 20, 1 << 24)
SECONDS = 0.3
LIMIT_US = 100


def median_us(call: Callable[[], object]) -> float:
    """Its result lives until the next one has been made, as in `y = kernel(x)`."""
    result, end = call(), time.perf_counter() + 2 * SECONDS
    times: list[float] = []
    while (start := time.perf_counter()) < end or not times:
        result = call()
        times.append(time.perf_counter() - start)
    del result
    return 1e6 * statistics.median(times[len(times) // 2 :])


def measure(halve: kernsmith.Kernel, size: int) -> tuple[float, float, float]:
    x, y = (halve.to_device(np.ones(size, np.float32)) for _ in range(2))
    fresh = median_us(lambda: halve(x, out=[(x.shape, x.dtype)], threads=x.size))
    given = median_us(lambda: halve(x, out=[y]))
    np.testing.assert_array_equal(y.numpy(), 0.5)
    return fresh, given, 1e6 * halve.time(x)


def main() -> None:
    halve = kernsmith.Kernel(SOURCE)
    rows = {size: measure(halve, size) for size in SIZES}
    print("| elements | into a new array | into a given one | the kernel alone |\n|---|---|---|---|")
    for size, figures in rows.items():
        print(f"| {size:,} | " + " | ".join(f"{us:.0f} µs" for us in figures) + " |")
    if max(rows[SIZES[0]]) > LIMIT_US:
        sys.exit(f"a small call takes over {LIMIT_US} µs")


if __name__ == "__main__":
    main()
