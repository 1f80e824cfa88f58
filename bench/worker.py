"""One engine with one model, in a process of its own that is frozen between requests."""

import multiprocessing
import os
import re
import signal
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any, Self

from bench.arrays import Array
from bench.engines import ENGINES
from bench.models import inputs_of

BLOCK_SECONDS = 0.2
MIN_RUNS = 2
# A forked child would count its parent's memory as its own, and could not use a GPU.
CONTEXT = multiprocessing.get_context("spawn")


class EngineError(Exception):
    """An engine refused a model, crashed, or gave a wrong result."""


@dataclass(frozen=True)
class Start:
    version: str
    seconds: float  # From the model's path to its first result.
    outputs: list[Array]
    ready_seconds: float = 0  # The part of that before the run.


@dataclass(frozen=True)
class Block:
    seconds: float  # The median latency.
    peak_bytes: int  # The process's, so far.


class Child:
    """A process that runs `serve(pipe, *arguments, cache)`."""

    def __init__(
        self, serve: Callable[..., None], *arguments: object, cache: Path | None = None
    ) -> None:
        """Without a folder for its cache, it starts cold and untuned."""
        self._cache = tempfile.TemporaryDirectory()
        self._pipe, far_end = CONTEXT.Pipe()
        folder = str(cache or self._cache.name)
        self._process = CONTEXT.Process(
            target=serve, args=(far_end, *arguments, folder), daemon=True
        )
        self._process.start()
        far_end.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._process.kill()
        self._process.join()
        self._pipe.close()
        self._cache.cleanup()


class FrozenChild(Child):
    """One that is stopped after each reply, until it is asked again."""

    engine: str

    @property
    def pid(self) -> int:
        assert self._process.pid is not None
        return self._process.pid

    def _receive_and_freeze(self) -> Any:
        try:
            reply = self._pipe.recv()
        except (EOFError, ConnectionError):
            self._process.join()
            raise EngineError(f"{self.engine} ended with status {self._process.exitcode}") from None
        if isinstance(reply, EngineError):
            raise reply
        # Thread pools spin for a while after a run, which would slow the next engine down.
        os.kill(self.pid, signal.SIGSTOP)
        os.waitid(os.P_PID, self.pid, os.WSTOPPED | os.WEXITED | os.WNOWAIT)
        return reply


class Worker(FrozenChild):
    def __init__(self, engine: str, model: Path, threads: int, cache: Path | None = None) -> None:
        super().__init__(_serve, engine, model, threads, cache=cache)
        self.engine = engine

    def wait_for_start(self) -> Start:
        start: Start = self._receive_and_freeze()
        return start

    def time_block(self, seconds: float) -> Block:
        with suppress(ConnectionError):  # If it has died, receiving says how.
            self._pipe.send(seconds)
        os.kill(self.pid, signal.SIGCONT)
        block: Block = self._receive_and_freeze()
        return block


def end_workers_when_terminated() -> None:
    """Frozen workers cannot notice that their parent is gone, so it must unwind and end them."""
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))


def _serve(pipe: Connection, name: str, model: Path, threads: int, cache: str) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The parent ends its workers.
    os.environ.pop("GRAPHKILN_CACHE_MIB", None)
    os.environ["XDG_CACHE_HOME"] = os.environ["GRAPHKILN_CACHE_DIR"] = cache
    try:
        engine = ENGINES[name]()
        inputs = inputs_of(model)
        begin = time.perf_counter()
        run = engine.load(model, threads)
        ready = time.perf_counter() - begin
        outputs = run(inputs)
        pipe.send(Start(engine.version, time.perf_counter() - begin, outputs, ready))
        while True:
            latency = median_latency(lambda: run(inputs), pipe.recv())
            # Unlike getrusage's figure, VmHWM does not carry the parent's peak across exec.
            pipe.send(Block(latency, status_bytes("VmHWM")))
    except Exception as error:
        pipe.send(EngineError(f"{name}: {type(error).__name__}: {error}"))


def median_latency(run: Callable[[], object], seconds: float) -> float:
    run()  # Refills the caches, which another engine has just used.
    latencies: list[float] = []
    deadline = time.perf_counter() + seconds
    while len(latencies) < MIN_RUNS or time.perf_counter() < deadline:
        begin = time.perf_counter()
        run()
        latencies.append(time.perf_counter() - begin)
    return statistics.median(latencies)


def status_bytes(field: str) -> int:
    """One of the kernel's figures for this process's memory."""
    [kibibytes] = re.findall(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())
    return int(kibibytes) * 1024
