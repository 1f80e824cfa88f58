"""Time language models, token by token, beside onnxruntime-genai, llama.cpp and ONNX Runtime.

Parts:
  int4    SmolLM2-135M in 4 bits: a session of graphkiln, genai's Generator, and llama.cpp's Q4_0
  logits  how far graphkiln and genai are, on that file, from exact arithmetic on its weights
  plain   f32 exports through plain runs, whose presents are passed in again as pasts
"""

import argparse
import itertools
import statistics
import subprocess
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from bench.__main__ import positive
from bench.decode import catalogue
from bench.decode.engines import INT4, PLAIN, Decoder, OnnxRuntimeRuns, Settings
from bench.decode.measure import WARM_UP_TOKENS, Timing, forced_logits, race, relative_rms, speedup
from bench.peak import VECTOR_BYTES
from bench.remote import Remote
from bench.report import describe_cpu, table
from bench.worker import EngineError, end_workers_when_terminated

LOGITS_PROMPT = 128

Rows = Iterator[list[str]]


class Benchmark:
    """Each part yields a table, its heading first."""

    def __init__(self, options: argparse.Namespace) -> None:
        self._options = options
        self.versions: dict[str, str] = {}
        self.failures: list[str] = []

    def int4(self) -> Rows:
        heading = ["engine", "threads", "prompt", "ms a token", "prompt ms", "peak MB"]
        yield [*heading, "compilations", "speed-up: token", "speed-up: prompt"]
        options = self._options
        engines = [name for name in options.engines if name in INT4]
        for threads, length in itertools.product(options.threads, options.prompts):
            settings = self._settings(threads, length + options.steps)
            entrants = {name: _int4_decoder(name, settings) for name in engines}
            prompt = catalogue.english(catalogue.find("int4").path, length)
            with self._cell(f"int4, threads={threads}, prompt={length}"):
                timings = self._race(entrants, prompt, restart=True)
                for name, timing in timings.items():
                    yield [name, str(threads), str(length), *_int4_cells(timing, timings)]

    def logits(self) -> Rows:
        yield ["engine", "relative RMS", "same best token"]
        options, export = self._options, catalogue.find("int4")
        tokens = catalogue.english(export.path, LOGITS_PROMPT + options.steps)
        text = tokens[:LOGITS_PROMPT], tokens[LOGITS_PROMPT:]
        settings = self._settings(max(options.threads), len(tokens))
        exact = catalogue.without_accuracy_levels(export.path)
        want = forced_logits(OnnxRuntimeRuns(export, settings, exact), *text)
        for name in (name for name in options.engines if name in ("graphkiln", "genai")):
            create = _int4_decoder(name, settings)
            with self._cell(f"logits, {name}"), Remote(name, create, options.cache) as remote:
                got = remote.call(forced_logits, *text)
                same = (got.argmax(1) == want.argmax(1)).sum()
                yield [name, f"{relative_rms(got, want):.2e}", f"{same} of {len(want)}"]

    def plain(self) -> Rows:
        options = self._options
        engines = [name for name in PLAIN if name in options.engines]
        heading = ["model", "threads", "past", *(f"{name} ms" for name in engines), "compilations"]
        yield heading + ["speed-up", "same tokens"] * (len(engines) == 2)
        generated = options.rounds * options.steps
        for model, threads in itertools.product(options.models, options.threads):
            export, room = catalogue.find(model), catalogue.LIMITS[model] - generated
            for length in dict.fromkeys(min(length, room) for length in options.prompts):
                settings = self._settings(threads, length + generated)
                entrants = {name: partial(PLAIN[name], export, settings) for name in engines}
                with self._cell(f"{model}, threads={threads}, past={length}"):
                    if length < 1:
                        raise EngineError(f"it has no room for {generated} tokens")
                    timings = self._race(entrants, catalogue.english(export.path, length), False)
                    yield [model, str(threads), str(length), *_plain_cells(*timings.values())]

    def _settings(self, threads: int, tokens: int) -> Settings:
        options = self._options
        return Settings(threads, tokens + WARM_UP_TOKENS, options.max_isa, options.target)

    def _race(
        self, entrants: Mapping[str, Callable[[], Decoder]], prompt: list[int], restart: bool
    ) -> dict[str, Timing]:
        options = self._options
        timings = race(entrants, prompt, options.steps, options.rounds, restart, options.cache)
        self.versions |= {name: timing.version for name, timing in timings.items()}
        return timings

    @contextmanager
    def _cell(self, label: str) -> Iterator[None]:
        print(label, file=sys.stderr)
        try:
            yield
        except EngineError as error:
            self.failures.append(f"{label}: {error}")


def _int4_decoder(engine: str, settings: Settings) -> Callable[[], Decoder]:
    export = catalogue.find("gguf" if engine.startswith("llama.cpp") else "int4")
    return partial(INT4[engine], export, settings)


def _int4_cells(timing: Timing, timings: dict[str, Timing]) -> list[str]:
    """A speed-up is graphkiln's over this engine."""
    step, prompt = statistics.median(timing.steps_ms), statistics.median(timing.prompts_ms)
    cells = [f"{step:.2f}", f"{prompt:.0f}", f"{timing.peak_mb:.0f}", _compilations(timing)]
    if (ours := timings.get("graphkiln", timing)) is timing:
        return [*cells, "", ""]
    ratios = speedup(ours.steps_ms, timing.steps_ms), speedup(ours.prompts_ms, timing.prompts_ms)
    return [*cells, *(f"{ratio:.2f}x" for ratio in ratios)]


def _plain_cells(ours: Timing, *rivals: Timing) -> list[str]:
    cells = [f"{statistics.median(timing.steps_ms):.2f}" for timing in (ours, *rivals)]
    cells.append(_compilations(ours))
    for rival in rivals:
        differ = [a != b for a, b in zip(ours.tokens, rival.tokens, strict=True)]
        same = f"the first {differ.index(True)}" if any(differ) else f"all {len(differ)}"
        cells += [f"{speedup(ours.steps_ms, rival.steps_ms):.2f}x", same]
    return cells


def _compilations(timing: Timing) -> str:
    return "" if timing.compile_count is None else str(timing.compile_count)


# With the engines that each needs one of.
PARTS = {"int4": list(INT4), "logits": ["graphkiln", "genai"], "plain": list(PLAIN)}


def parse(arguments: Sequence[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="./dev bench decode",
        description=__doc__,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    lists = {"parts": [*PARTS], "engines": [*(INT4 | PLAIN)], "models": [*catalogue.LIMITS]}
    for name, choices in lists.items():
        hint = "of the part plain (default: all)" if name == "models" else "default: all"
        add(f"--{name}", nargs="+", choices=choices, default=choices, help=hint)
    number = partial(add, type=positive, metavar="N")
    number("--threads", nargs="+", default=[1, 2], help="default: 1 2")
    number("--prompts", nargs="+", default=[32, 2048], help="cut to fit a model (default: 32 2048)")
    number("--steps", default=32, help="tokens in each round (default: 32)")
    number("--rounds", default=3, help="default: 3")
    add("--max-isa", choices=VECTOR_BYTES, help="cap graphkiln's vectors")
    add("--target", default="cpu", help="graphkiln's; the others stay on the CPU (default: cpu)")
    add("--cache", type=Path, metavar="FOLDER", help="keep graphkiln's kernels (default: cold)")
    options = parser.parse_args(arguments)
    options.parts = [part for part in options.parts if set(PARTS[part]) & set(options.engines)]
    if not options.parts:
        parser.error("none of these engines runs in these parts")
    return options


def main(arguments: Sequence[str]) -> int:
    options = parse(arguments)
    benchmark = Benchmark(options)
    print(f"- CPU: {describe_cpu()}\n- Rounds: {options.rounds}, of {options.steps} tokens")
    try:
        for part in options.parts:
            print(f"\n### {part}\n\n{table(list(getattr(benchmark, part)()))}", flush=True)
    except (OSError, subprocess.CalledProcessError) as error:
        print(f"bench: {error}", file=sys.stderr)
        return 1
    if benchmark.versions:
        print("\nEngines:", ", ".join(map(" ".join, benchmark.versions.items())))
    if benchmark.failures:
        print("\n### Failed\n", *(f"- {failure}" for failure in benchmark.failures), sep="\n")
    return 1 if benchmark.failures else 0


if __name__ == "__main__":
    end_workers_when_terminated()
    sys.exit(main(sys.argv[1:]))
