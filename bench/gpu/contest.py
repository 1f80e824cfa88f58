"""graphkiln and PyTorch on one model and batch, in one process."""

import copy
import os
import re
import subprocess
import time
from argparse import Namespace
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import torch

import graphkiln
from bench.arrays import Array, relative_error
from bench.export_models import RECIPES, batched, make, write_onnx
from bench.gpu.results import COMPILED, DEVICE, EAGER, HOST, Result
from bench.measure import alternate
from bench.models import CACHE, PROGRAM, is_complete

BLOCK_SECONDS = 0.05
WARM_UP_RUNS = 4  # torch.compile records its CUDA graph in the second or third.


class Contest:
    def __init__(self, name: str, batch: int, options: Namespace, threads: int) -> None:
        self._options, self._threads = options, threads
        self._device = "cuda" if torch.cuda.is_available() else "cpu"
        torch.set_num_threads(threads)
        self._model, example = make(RECIPES[name])
        self._x = batched(example, batch)
        self._path = self._export(CACHE / f"batch{batch}" / f"{name}.onnx")
        self._want = self._reference()
        self._runs: dict[str, Callable[[], object]] = {}
        torch.backends.cudnn.benchmark = True
        _allow_tf32(options.tf32)

    def prepare(self, result: Result, turn: AbstractContextManager[Any]) -> None:
        """Compiles each engine, and checks its result. Other processes do so at the same time."""
        self._runs.clear()
        torch.compiler.reset()
        with _noting_failure(result, DEVICE):
            self._prepare_graphkiln(result)

        dtype = torch.float16 if result.precision == "f16" else torch.float32
        model = copy.deepcopy(self._model).to(
            self._device, dtype, memory_format=torch.channels_last
        )
        x = self._x.to(self._device)
        if x.is_floating_point():
            x = x.to(dtype, memory_format=torch.channels_last)
        with torch.inference_mode():
            # cuDNN now times its algorithms, for both modes, and should have the GPU to itself.
            with turn, _noting_failure(result, EAGER):
                self._enter(result, EAGER, lambda: model(x))
            if self._options.torch_compile:
                compiled = torch.compile(model, mode="reduce-overhead")
                with _noting_failure(result, COMPILED):
                    self._enter(result, COMPILED, lambda: compiled(x))
        result.check_errors()

    def time(self, result: Result) -> None:
        with torch.inference_mode():
            blocks = alternate(list(self._runs.values()), self._options.rounds, BLOCK_SECONDS)
        for engine, seconds in zip(self._runs, blocks, strict=True):
            result.blocks_ms[engine] = [1e3 * block for block in seconds]

    def _export(self, path: Path) -> Path:
        if not is_complete(path):
            path.parent.mkdir(parents=True, exist_ok=True)
            write_onnx(self._model, self._x, path, dynamo=True)
            np.savez(path.with_suffix(".npz"), x=self._x.numpy())
        return path

    def _reference(self) -> Array:
        _allow_tf32(False)
        # Without cuDNN, which would remember the algorithms that it picks here without timing.
        torch.backends.cudnn.enabled = False
        with torch.inference_mode():
            want = _on_host(copy.deepcopy(self._model).to(self._device)(self._x.to(self._device)))
        torch.backends.cudnn.enabled = True
        return want

    def _prepare_graphkiln(self, result: Result) -> None:
        target = self._options.target
        begin = time.perf_counter()
        model = graphkiln.compile(self._path, target, self._threads, result.precision)
        result.compile_s = time.perf_counter() - begin
        on_host = {"x": self._x.numpy()}
        self._enter(result, HOST, lambda: model.run(on_host)["y"])
        if target == "cuda":
            on_device = {"x": self._x.cuda()}
            self._enter(result, DEVICE, lambda: torch.from_dlpack(model.run(on_device)["y"]))
        result.launches = self._count_launches(result.precision)

    def _count_launches(self, precision: str) -> int:
        command: list[str | os.PathLike[str]] = [PROGRAM, "perf", self._path, "-n", "1"]
        command += ["--target", self._options.target, "--threads", "1"]
        command += ["--fp16"] if precision == "f16" else []
        command += ["-i", self._path.with_suffix(".npz")]
        steps = subprocess.check_output(command, text=True)
        return int(re.findall(r"^(\d+) kernels?,", steps, re.MULTILINE)[0])

    def _enter(self, result: Result, engine: str, call: Callable[[], Any]) -> None:
        def run_and_wait() -> Any:
            output = call()
            torch.cuda.synchronize()
            return output

        run = run_and_wait if self._device == "cuda" and engine != HOST else call
        for _ in range(WARM_UP_RUNS):
            run()
        result.errors[engine] = relative_error([_on_host(run())], [self._want])
        self._runs[engine] = run


@contextmanager
def _noting_failure(result: Result, engine: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        result.failures.append(f"{engine}: {type(error).__name__}: {error}")


def _allow_tf32(is_allowed: bool) -> None:
    torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = is_allowed


def _on_host(output: Any) -> Array:
    return np.asarray(output.cpu() if isinstance(output, torch.Tensor) else output)
