"""Times several engines on one model, in turns."""

import statistics
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from bench import ncnn_models
from bench.arrays import TOLERANCE, load_arrays, relative_error
from bench.worker import BLOCK_SECONDS, Block, EngineError, Start, Worker, median_latency

F16_TOLERANCE = 4e-3  # As in `graphkiln verify --fp16`.


@dataclass(frozen=True)
class Timing:
    """What one engine did with one model."""

    version: str
    start_s: float
    peak_mib: float
    error: float  # Against the reference engine's outputs.
    blocks_ms: list[float]  # The median latency in each round.

    @property
    def latency_ms(self) -> float:
        return statistics.median(self.blocks_ms)

    def speedup_over(self, rival: "Timing") -> float:
        """Ratios are taken within a round, so that drift in the machine's speed cancels."""
        rounds = zip(self.blocks_ms, rival.blocks_ms, strict=True)
        return statistics.median(theirs / ours for ours, theirs in rounds)


@dataclass(frozen=True)
class Comparison:
    model: str
    threads: int
    timings: dict[str, Timing]  # By engine. The first is compared with the others.

    def speedups(self) -> dict[str, float]:
        """How many times faster the first engine is than each rival, and than the best of them."""
        (_, subject), *rivals = self.timings.items()
        ratios = {name: subject.speedup_over(timing) for name, timing in rivals}
        others = [ratio for name, ratio in ratios.items() if not name.startswith("graphkiln")]
        if len(others) > 1:
            ratios["best rival"] = min(others)
        return ratios


def engines_in(comparisons: Sequence[Comparison]) -> list[str]:
    return list(dict.fromkeys(engine for c in comparisons for engine in c.timings))


def compare(
    model: Path, engines: Sequence[str], threads: int, rounds: int, block_seconds: float
) -> Comparison:
    """ncnn is left out where it cannot run the model."""
    entrants = {engine: (engine, model) for engine in engines if engine != "ncnn"}
    if "ncnn" in engines and (part := ncnn_models.find(model)):
        entrants["ncnn"] = ("ncnn", part)

    def check(starts: dict[str, Start]) -> dict[str, float]:
        errors = check_agreement({name: s for name, s in starts.items() if name != "ncnn"})
        if "ncnn" in starts:
            expected = load_arrays(ncnn_models.expected_path(entrants["ncnn"][1]))
            reference = Start("", 0, list(expected.values()))
            errors["ncnn"] = check_agreement({"onnxruntime": reference, "ncnn": starts["ncnn"]})[
                "ncnn"
            ]
        return errors

    timings = race(entrants, check, threads, rounds, block_seconds)
    return Comparison(model.stem, threads, timings)


def race(
    entrants: dict[str, tuple[str, Path]],
    check: Callable[[dict[str, Start]], dict[str, float]],
    threads: int,
    rounds: int,
    block_seconds: float,
) -> dict[str, Timing]:
    """An entrant is an engine with a file. `check` gives each one's error, or refuses them."""
    with ExitStack() as stack:
        turns: list[tuple[str, Worker]] = []
        starts: dict[str, Start] = {}
        for name, (engine, model) in entrants.items():
            model.read_bytes()  # Otherwise the first engine alone would wait for the disk.
            worker = stack.enter_context(Worker(engine, model, threads))
            turns.append((name, worker))
            starts[name] = worker.wait_for_start()
        errors = check(starts)
        blocks: dict[str, list[Block]] = {name: [] for name in entrants}
        for _ in range(rounds):
            for name, worker in turns:
                blocks[name].append(worker.time_block(block_seconds))
            turns.append(turns.pop(0))  # No engine is always first.
    return {
        name: Timing(
            version=start.version,
            start_s=start.seconds,
            peak_mib=blocks[name][-1].peak_bytes / 2**20,
            error=errors[name],
            blocks_ms=[block.seconds * 1e3 for block in blocks[name]],
        )
        for name, start in starts.items()
    }


def check_agreement(starts: dict[str, Start]) -> dict[str, float]:
    """Each engine's error against the format's own, or else the first. Wrong ones are not timed."""
    reference = next(name for name in ("onnxruntime", "tensorflow", *starts) if name in starts)
    want = starts[reference].outputs
    errors = {engine: relative_error(start.outputs, want) for engine, start in starts.items()}
    for engine, error in errors.items():
        limit = F16_TOLERANCE if engine.endswith("-f16") else TOLERANCE
        if error > limit:
            raise EngineError(
                f"{engine} differs from {reference} by {error:.2g} of the largest output; "
                f"the limit is {limit}"
            )
    return errors


def alternate(
    runs: Sequence[Callable[[], object]], rounds: int, block_seconds: float = BLOCK_SECONDS
) -> list[list[float]]:
    """Each run's median seconds in each round, all in this process."""
    blocks: list[list[float]] = [[] for _ in runs]
    turns = list(zip(runs, blocks, strict=True))
    for _ in range(rounds):
        for run, seconds in turns:
            seconds.append(median_latency(run, block_seconds))
        turns.append(turns.pop(0))
    return blocks
