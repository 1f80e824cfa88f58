"""The results as Markdown and as JSON."""

import json
import os
import platform
import re
import statistics
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path

from bench.measure import Comparison, engines_in


def describe_cpu() -> str:
    # Arm's /proc/cpuinfo gives no name.
    names = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    name = names[0] if names else platform.machine()
    return f"{name}, {len(os.sched_getaffinity(0))} logical cores"


def geometric_means(comparisons: Sequence[Comparison]) -> dict[str, float]:
    """Each over the models that the rival ran."""
    speedups = [comparison.speedups() for comparison in comparisons]
    return {
        rival: statistics.geometric_mean(ratios[rival] for ratios in speedups if rival in ratios)
        for rival in max(speedups, key=len)
    }


@dataclass
class Report:
    cpu: str
    rounds: int
    comparisons: list[Comparison] = field(default_factory=list)
    failures: list[str] = field(default_factory=list)
    core_peak_gflops: float | None = None
    gflop: dict[str, float | None] = field(default_factory=dict)  # By model.

    def markdown(self) -> str:
        versions = ", ".join(f"{engine} {version}" for engine, version in self._versions().items())
        parts = [f"- CPU: {self.cpu}\n- Engines: {versions}\n- Rounds: {self.rounds}"]
        if self.core_peak_gflops:
            parts[0] += f"\n- FMA peak: {self.core_peak_gflops:.0f} GFLOP/s for each core"
        for threads, group in self.by_threads().items():
            speeds = _speed_table(group, [self._share_of_peak(c) for c in group])
            parts += [f"### Threads: {threads}", speeds, _cost_table(group)]
        if self.failures:
            parts += ["### Failed, and in no mean", "\n".join(f"- {f}" for f in self.failures)]
        return "\n\n".join(parts)

    def json(self) -> str:
        means = {threads: geometric_means(group) for threads, group in self.by_threads().items()}
        comparisons = [asdict(c) | {"speedups": c.speedups()} for c in self.comparisons]
        content = asdict(self) | {"comparisons": comparisons, "geometric_means": means}
        return json.dumps(content, indent=2)

    def _share_of_peak(self, comparison: Comparison) -> str:
        gflop = self.gflop.get(comparison.model)
        if not gflop or not self.core_peak_gflops:
            return ""
        seconds = next(iter(comparison.timings.values())).latency_ms / 1e3
        return f"{gflop / seconds / (self.core_peak_gflops * comparison.threads):.0%}"

    def _versions(self) -> dict[str, str]:
        return {engine: t.version for c in self.comparisons for engine, t in c.timings.items()}

    def by_threads(self) -> dict[int, list[Comparison]]:
        groups: dict[int, list[Comparison]] = {}
        for comparison in self.comparisons:
            groups.setdefault(comparison.threads, []).append(comparison)
        return groups


def _speed_table(group: Sequence[Comparison], shares: Sequence[str]) -> str:
    engines, means = engines_in(group), geometric_means(group)
    rows = [
        ["model", *(f"{e} ms" for e in engines), *(f"vs {rival}" for rival in means), "of peak"]
    ]
    for comparison, share in zip(group, shares, strict=True):
        latencies = _cells(
            {e: t.latency_ms for e, t in comparison.timings.items()}, engines, "#.4g"
        )
        ratios = _cells(comparison.speedups(), means, ".2f", "x")
        rows.append([comparison.model, *latencies, *ratios, share])
    if means:
        rows.append(["geometric mean", *[""] * len(engines), *_cells(means, means, ".2f", "x"), ""])
    return table(rows if any(shares) else [row[:-1] for row in rows])


def _cost_table(group: Sequence[Comparison]) -> str:
    engines = engines_in(group)
    rows = [["model", *(f"{e} start s" for e in engines), *(f"{e} MiB" for e in engines)]]
    for comparison in group:
        timings = comparison.timings.items()
        starts = _cells({e: t.start_s for e, t in timings}, engines, ".2f")
        peaks = _cells({e: t.peak_mib for e, t in timings}, engines, ".0f")
        rows.append([comparison.model, *starts, *peaks])
    return table(rows)


def _cells(
    values: dict[str, float], columns: Iterable[str], form: str, unit: str = ""
) -> list[str]:
    return [f"{values[name]:{form}}{unit}" if name in values else "" for name in columns]


def table(rows: list[list[str]]) -> str:
    """The first row is the heading. Cells are padded, so that it reads well in a terminal too."""
    first, *rest = (max(map(len, column)) for column in zip(*rows, strict=True))
    lines = [[name.ljust(first), *map(str.rjust, cells, rest)] for name, *cells in rows]
    lines.insert(1, ["-" * first, *(":".rjust(width, "-") for width in rest)])
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)
