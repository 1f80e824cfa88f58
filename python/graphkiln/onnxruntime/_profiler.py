"""A session's runs as trace events, with the names that ONNX Runtime gives them."""

import json
import os
import re
import threading
import time
import weakref
from datetime import datetime
from typing import Any

from graphkiln._model import Step

MAX_EVENTS = 1_000_000


def _write(path: str, events: list[dict[str, Any]]) -> str:
    with open(path, "w", encoding="utf-8") as file:
        json.dump(events, file)
    return path


class Profiler:
    def __init__(self, prefix: str, provider: str) -> None:
        self.start_ns = time.time_ns()
        self._provider = provider
        self._events: list[dict[str, Any]] = []
        path = f"{prefix}_{datetime.now():%Y-%m-%d_%H-%M-%S_%f}.json"
        # Writes the file and gives its name. It is called at the latest when the profiler goes.
        self.end = weakref.finalize(self, _write, path, self._events)

    def add_run(self, start_ns: int, steps: list[Step]) -> None:
        """The steps are laid end to end."""
        if len(self._events) >= MAX_EVENTS:
            return
        self._add("Session", "model_run", start_ns, time.time_ns() - start_ns, {})
        for kernel, nodes, seconds in steps:
            name = f"{nodes[0] if nodes else kernel}_kernel_time"
            details = {
                "op_name": re.split("[ ,]", kernel)[0],
                "provider": self._provider,
                "kernel": kernel,
                "source_nodes": nodes,
            }
            self._add("Node", name, start_ns, length_ns := int(1e9 * seconds), details)
            start_ns += length_ns

    def _add(self, category: str, name: str, start_ns: int, length_ns: int, args: object) -> None:
        self._events.append(
            {
                "cat": category,
                "name": name,
                "ph": "X",
                "pid": os.getpid(),
                "tid": threading.get_native_id(),
                "ts": (start_ns - self.start_ns) // 1000,
                "dur": length_ns // 1000,
                "args": args,
            }
        )
