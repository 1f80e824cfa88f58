"""What was measured, and the same as Markdown and as JSON."""

import json
import statistics
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field

from bench.arrays import TOLERANCE
from bench.report import table

# graphkiln with arrays on the device and on the host, and PyTorch's two modes.
DEVICE, HOST, EAGER, COMPILED = ENGINES = ("graphkiln", "from host", "eager", "torch.compile")

HEADING = [
    "model",
    *(f"{engine} ms" for engine in ENGINES),
    "speed-up",
    "compile s",
    "launches",
    "error",
    "eager error",
]


@dataclass
class Result:
    """One model at one batch and precision. An engine that did not run has no entry."""

    model: str
    batch: int
    precision: str
    blocks_ms: dict[str, list[float]] = field(default_factory=dict)  # Each round's median.
    errors: dict[str, float] = field(default_factory=dict)  # Against PyTorch in f32.
    compile_s: float | None = None
    launches: int | None = None
    failures: list[str] = field(default_factory=list)

    @property
    def group(self) -> str:
        return f"batch {self.batch}, {self.precision}"

    def check_errors(self) -> None:
        """In f16, graphkiln may be off by twice as much as PyTorch is in f16."""
        limit = TOLERANCE
        if self.precision != "f32":
            limit = max(limit, 2 * self.errors.get(EAGER, 0))
        self.failures += [
            f"{engine} is off by {error:.2g} of the largest output; the limit is {limit:.2g}"
            for engine, error in self.errors.items()
            if engine in (DEVICE, HOST) and error > limit
        ]

    def speedup(self) -> float | None:
        """Over the faster of PyTorch's modes. Ratios are taken within a round."""
        ours = self.blocks_ms.get(DEVICE) or self.blocks_ms.get(HOST)
        rivals = [self.blocks_ms[mode] for mode in (EAGER, COMPILED) if mode in self.blocks_ms]
        if self.failures or not ours or not rivals:
            return None
        return min(
            statistics.median(b / a for a, b in zip(ours, rival, strict=True)) for rival in rivals
        )

    def cells(self) -> list[str]:
        latencies = {engine: statistics.median(ms) for engine, ms in self.blocks_ms.items()}
        ours = [self.errors[engine] for engine in (DEVICE, HOST) if engine in self.errors]
        return [
            self.model,
            *(_cell(latencies.get(engine), "{:#.4g}") for engine in ENGINES),
            _cell(self.speedup(), "{:.2f}x"),
            _cell(self.compile_s, "{:.1f}"),
            _cell(self.launches, "{}"),
            _cell(max(ours, default=None), "{:.1e}"),
            _cell(self.errors.get(EAGER), "{:.1e}"),
        ]


def markdown(setting: dict[str, str], results: Sequence[Result]) -> str:
    parts = ["\n".join(f"- {name}: {value}" for name, value in setting.items())]
    for name, group in _groups(results).items():
        mean = dict.fromkeys(HEADING, "")
        mean |= {"model": "geometric mean", "speed-up": _cell(_mean(group), "{:.2f}x")}
        rows = [HEADING, *(result.cells() for result in group), list(mean.values())]
        parts += [f"### {name.capitalize()}", table(rows)]
    if failures := [f"- {r.model}, {r.group}: {text}" for r in results for text in r.failures]:
        parts += ["### Failed, and in no mean", "\n".join(failures)]
    return "\n\n".join(parts)


def as_json(setting: dict[str, str], results: Sequence[Result]) -> str:
    content = {
        "setting": setting,
        "results": [asdict(result) | {"speedup": result.speedup()} for result in results],
        "geometric_means": {name: _mean(group) for name, group in _groups(results).items()},
    }
    return json.dumps(content, indent=2)


def _groups(results: Sequence[Result]) -> dict[str, list[Result]]:
    groups: dict[str, list[Result]] = {}
    for result in results:
        groups.setdefault(result.group, []).append(result)
    return groups


def _mean(group: Sequence[Result]) -> float | None:
    speedups = [speedup for result in group if (speedup := result.speedup())]
    return statistics.geometric_mean(speedups) if speedups else None


def _cell(value: float | None, pattern: str) -> str:
    return "-" if value is None else pattern.format(value)
