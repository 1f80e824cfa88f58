"""Times several decoders on one prompt, in turns."""

import statistics
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from bench.arrays import Array
from bench.decode.engines import Decoder
from bench.remote import Remote

WARM_UP_TOKENS = 4


@dataclass
class Timing:
    """What one engine did after one prompt."""

    version: str = ""
    compile_count: int | None = None
    peak_mb: float = 0
    prompts_ms: list[float] = field(default_factory=list)
    steps_ms: list[float] = field(default_factory=list)  # The median in each round.
    tokens: list[int] = field(default_factory=list)  # Those chosen since the last prompt.


def speedup(ours: Sequence[float], theirs: Sequence[float]) -> float:
    """Ratios are taken within a round, so that drift in the machine's speed cancels."""
    return statistics.median(t / o for o, t in zip(ours, theirs, strict=True))


def race(
    entrants: Mapping[str, Callable[[], Decoder]],
    prompt: list[int],
    steps: int,
    rounds: int,
    restart: bool,
    cache: Path | None = None,
) -> dict[str, Timing]:
    """With `restart` each round reads the prompt again; without, it continues the last one."""
    timings = {name: Timing() for name in entrants}
    with ExitStack() as stack:
        turns = [stack.enter_context(Remote(*entrant, cache)) for entrant in entrants.items()]
        for remote in turns:
            remote.call(forced_logits, prompt[:WARM_UP_TOKENS], prompt[:1])
        for number in range(rounds):
            for remote in turns:
                given = prompt if restart or number == 0 else None
                timings[remote.engine] = remote.call(_play, timings[remote.engine], given, steps)
            turns.append(turns.pop(0))  # No engine is always first.
        for remote in turns:
            timings[remote.engine].peak_mb = remote.peak_mb()
    return timings


def _play(decoder: Decoder, timing: Timing, prompt: list[int] | None, steps: int) -> Timing:
    if prompt:
        begin = time.perf_counter()
        decoder.reset()
        timing.tokens = [decoder.greedy(prompt)]
        timing.prompts_ms.append(1e3 * (time.perf_counter() - begin))
    marks = [time.perf_counter()]
    for _ in range(steps):
        timing.tokens.append(decoder.greedy(timing.tokens[-1:]))
        marks.append(time.perf_counter())
    timing.steps_ms.append(1e3 * float(np.median(np.diff(marks))))
    timing.version, timing.compile_count = decoder.version, decoder.compile_count()
    return timing


def forced_logits(decoder: Decoder, prompt: list[int], forced: list[int]) -> Array:
    """A row for the end of the prompt, and one for each token that follows it."""
    decoder.reset()
    return np.array([decoder.logits(piece).copy() for piece in [prompt, *([t] for t in forced)]])


def relative_rms(got: Array, want: Array) -> float:
    return float(np.linalg.norm(got.astype(np.float64) - want) / np.linalg.norm(want))
