"""The time of one TensorScatter step on a cache in device memory, by the cache's capacity: python benches/update.py"""

import json
import statistics
import time

import numpy as np

import kernsmith

CAPACITIES = [64, 512, 4096, 32768]
STEPS = 1000


def median_microseconds(capacity: int) -> float:
    graph = {
        "inputs": {"past": f"f32[1,8,{capacity},64]", "row": "f32[1,8,1,64]", "at": "i64[1]"},
        "nodes": [{"op": "TensorScatter", "inputs": ["past", "row", "at"], "outputs": ["present"]}],
        "outputs": ["present"],
    }
    session = kernsmith.InferenceSession(json.dumps(graph).encode())
    cache = session.to_device(np.zeros((1, 8, capacity, 64), np.float32))
    row, times = np.ones((1, 8, 1, 64), np.float32), []
    for step in range(STEPS):
        at, start = np.array([step % capacity]), time.perf_counter()
        session.run(["present"], {"past": cache, "row": row, "at": at}, into={"present": cache})
        times.append(time.perf_counter() - start)
    if cache.numpy().sum() != row.size * min(capacity, STEPS):
        raise RuntimeError("the cache does not hold the rows that were written")
    return 1e6 * statistics.median(times)


if __name__ == "__main__":
    for capacity in CAPACITIES:
        print(f"capacity {capacity:6}: {median_microseconds(capacity):6.1f} µs a step")
