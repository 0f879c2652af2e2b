"""Runs a model on many inputs with Dask, with a worker for each GPU.

    python dask_batches.py classifier.json classifier.inputs.npz outputs.npz --batch 2

The inputs are cut into batches along their first axis. With --scheduler, it uses a cluster of your own, on which each
worker is started for one device: KERNSMITH_DEVICE=1 dask worker ADDRESS --nthreads 1
"""

import argparse
import contextlib
import logging
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from distributed import Client, Nanny, Scheduler, SpecCluster

import kernsmith

Arrays = Mapping[str, Any]
LOOPBACK = "127.0.0.1"


def local_cluster(devices: Sequence[int]) -> SpecCluster:
    """A process for each of `devices`, which is started again if it dies. Only this machine can reach them."""
    unlisted = {"host": LOOPBACK, "dashboard": False, "dashboard_address": f"{LOOPBACK}:0"}
    workers = {
        f"worker-{number}": {
            "cls": Nanny,
            "options": {
                **unlisted,
                "nthreads": 1,
                "silence_logs": logging.WARNING,
                "env": {"KERNSMITH_DEVICE": str(device)},
            },
        }
        for number, device in enumerate(devices)
    }
    scheduler = {"cls": Scheduler, "options": {**unlisted, "port": 0}}
    return SpecCluster(workers, scheduler, silence_logs=logging.WARNING)


def run_batch(batch: Arrays, session: kernsmith.InferenceSession) -> list[Any]:
    return session.run(None, batch)


def submit(client: Client, session: kernsmith.InferenceSession, inputs: Arrays, size: int) -> list[Any]:
    """A future for each batch. The session is a task's result, and not scattered, so it outlives any worker."""
    rows = len(next(iter(inputs.values())))
    batches = [{name: array[start : start + size] for name, array in inputs.items()} for start in range(0, rows, size)]
    shared = client.submit(lambda: session, pure=False)
    return [client.submit(run_batch, batch, shared, pure=False) for batch in batches]


def gather(client: Client, futures: list[Any]) -> list[Any]:
    """Each output, joined along its first axis."""
    return [np.concatenate(parts) for parts in zip(*client.gather(futures))]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("model")
    parser.add_argument("inputs", help="an .npz file")
    parser.add_argument("outputs", help="the .npz file to write")
    parser.add_argument("--batch", type=int, default=32, help="rows in a batch (default: 32)")
    parser.add_argument("--devices", type=int, nargs="+", help="one index for each worker (default: each GPU)")
    parser.add_argument("--scheduler", help="the address of a cluster that is running")
    options = parser.parse_args()

    session, inputs = kernsmith.InferenceSession(options.model), dict(np.load(options.inputs))
    gpus = [device.index for device in kernsmith.devices() if device.is_gpu]
    running = contextlib.nullcontext(options.scheduler) if options.scheduler else None
    with running or local_cluster(options.devices or gpus or [0]) as cluster, Client(cluster) as client:
        outputs = gather(client, submit(client, session, inputs, options.batch))
    np.savez(options.outputs, **{port.name: array for port, array in zip(session.get_outputs(), outputs)})


if __name__ == "__main__":
    main()
