"""What the benchmarks share: running kernsmith, the error of a result, and tables."""

import json
import os
import pathlib
import subprocess
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

TOOL = os.environ.get("KERNSMITH", "kernsmith")
HERE = pathlib.Path(__file__).resolve().parent


def kernsmith(*words: object) -> str:
    return subprocess.run([TOOL, *map(str, words)], check=True, stdout=subprocess.PIPE, text=True).stdout


def bench(module: pathlib.Path, inputs: pathlib.Path, *flags: object) -> tuple[dict[str, Any], ArrayLike]:
    """The report of `kernsmith bench`, and the output of its last timed run."""
    result = module.with_suffix(".out.npz")
    report = json.loads(kernsmith("bench", module, "-i", inputs, "-o", result, "--json", *flags))
    return report, np.load(result)["y"]


def relative_error(got: ArrayLike, want: ArrayLike) -> float:
    got, want = (np.asarray(values, np.float64).ravel() for values in (got, want))
    return float(np.linalg.norm(got - want) / np.linalg.norm(want))


def print_table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    """Prints Markdown, as docs/performance.md holds it."""
    for row in [headings, ["---"] * len(headings), *rows]:
        print("|", " | ".join(row), "|", flush=True)
    print()
