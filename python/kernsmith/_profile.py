"""The trace that ONNX Runtime's `enable_profiling` asks for. It has runs; `kernsmith bench --profile` times kernels."""

import json
import os
import threading
import time
from pathlib import Path


class Profile:
    def __init__(self, prefix: str) -> None:
        self.start_ns = time.time_ns()
        self._path = f"{prefix}_{time.strftime('%Y-%m-%d_%H-%M-%S')}.json"
        self._events: list[dict[str, object]] = []

    def add_run(self, start_ns: int) -> None:
        """Adds a run that has just ended."""
        times = {"ts": (start_ns - self.start_ns) // 1000, "dur": (time.time_ns() - start_ns) // 1000}
        place = {"pid": os.getpid(), "tid": threading.get_native_id()}
        self._events.append({"cat": "Session", "name": "model_run", "ph": "X", "args": {}, **place, **times})

    def save(self) -> str:
        """Writes the runs in Chrome's trace format, and gives the file's name."""
        Path(self._path).write_text(json.dumps(self._events))
        return self._path
