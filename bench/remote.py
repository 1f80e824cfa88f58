"""An object in a process of its own, which is frozen between calls."""

import os
import signal
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

from bench.worker import EngineError, FrozenChild, status_bytes


class Remote(FrozenChild):
    def __init__(self, engine: str, create: Callable[[], object], cache: Path | None) -> None:
        super().__init__(_serve, engine, create, cache=cache)
        self.engine = engine

    def __enter__(self) -> "Remote":
        try:
            self._receive_and_freeze()
        except BaseException:
            self.__exit__()
            raise
        return self

    def call(self, function: Callable[..., Any], *arguments: object) -> Any:
        """The result of `function(the object, *arguments)`."""
        with suppress(ConnectionError):  # If it has died, receiving says how.
            os.kill(self.pid, signal.SIGCONT)
            self._pipe.send((function, arguments))
        return self._receive_and_freeze()

    def peak_mb(self) -> float:
        return float(self.call(_peak_bytes)) / 1e6


def _peak_bytes(_: object) -> int:
    return status_bytes("VmHWM")


def _serve(pipe: Connection, engine: str, create: Callable[[], object], cache: str) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The parent ends its workers.
    os.dup2(2, 1)  # stdout is for the report alone.
    os.environ.pop("GRAPHKILN_CACHE_MIB", None)
    os.environ["GRAPHKILN_CACHE_DIR"] = cache
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    try:
        served = create()
        pipe.send(None)
        while True:
            function, arguments = pipe.recv()
            pipe.send(function(served, *arguments))
    except Exception as error:
        pipe.send(EngineError(f"{engine}: {type(error).__name__}: {error}"))
