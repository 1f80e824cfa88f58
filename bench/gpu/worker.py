"""A Contest in a process of its own: many prepare at once, and then one at a time is timed."""

import os
import signal
import sys
from argparse import Namespace
from contextlib import suppress
from multiprocessing.connection import Connection
from multiprocessing.synchronize import Lock

from bench.gpu.results import Result
from bench.worker import Child


class Worker(Child):
    def __init__(self, name: str, batch: int, options: Namespace, threads: int, turn: Lock) -> None:
        super().__init__(_serve, name, batch, options, threads, turn)
        self._name, self._batch = name, batch

    def start_preparing(self, precision: str) -> None:
        self._result = Result(self._name, self._batch, precision)
        self._send()

    def finish_preparing(self, seconds: float) -> None:
        self._is_ready = self._receive(seconds)

    def time(self, seconds: float) -> Result:
        if self._is_ready:
            self._send()
            self._receive(seconds)
        return self._result

    def _send(self) -> None:
        with suppress(ConnectionError):  # If it has died, receiving says how.
            self._pipe.send(self._result)

    def _receive(self, seconds: float) -> bool:
        if not self._pipe.poll(max(seconds, 0)):
            self._process.kill()
            self._result.failures.append("it took longer than --timeout")
            return False
        try:
            self._result = self._pipe.recv()
        except (EOFError, ConnectionError):
            self._process.join()
            self._result.failures.append(f"its process ended with status {self._process.exitcode}")
            return False
        return True


def _serve(
    pipe: Connection,
    name: str,
    batch: int,
    options: Namespace,
    threads: int,
    turn: Lock,
    cache: str,
) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The parent ends its workers.
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())  # stdout is for the report alone.
    os.environ["GRAPHKILN_CACHE_DIR"] = cache  # Empty, so that every compilation is cold.
    os.environ["GRAPHKILN_SELF_TEST_SECONDS"] = "0"  # A machine pays for that once, not each model.
    os.environ["TORCHINDUCTOR_COMPILE_THREADS"] = "1"  # More would be processes, each with torch.
    os.environ["OMP_NUM_THREADS"] = str(threads)
    from bench.gpu.contest import Contest  # PyTorch reads those variables as it is imported.

    contest = Contest(name, batch, options, threads)
    with suppress(EOFError):
        while True:
            result = pipe.recv()
            contest.prepare(result, turn)
            pipe.send(result)
            result = pipe.recv()
            contest.time(result)
            pipe.send(result)
