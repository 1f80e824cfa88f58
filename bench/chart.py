"""The speed-ups over each rival, as an SVG bar chart with a panel for each thread count."""

from collections.abc import Iterator, Mapping, Sequence
from html import escape

from bench.measure import Comparison, engines_in

COLOURS = ("#2a6fb0", "#e08a2c", "#4a9a5b")
LABELS, PANEL, TOP, BAR, GAP = 120, 300, 56, 13, 12  # In pixels.


def chart(by_threads: Mapping[int, Sequence[Comparison]]) -> str:
    comparisons = [comparison for group in by_threads.values() for comparison in group]
    models = list(dict.fromkeys(comparison.model for comparison in comparisons))
    subject, *rivals = engines_in(comparisons)
    longest = max((ratio for c in comparisons for ratio in c.speedups().values()), default=1)
    scale = (PANEL - 60) / max(longest, 1)
    pitch = len(rivals) * BAR + GAP
    width, height = LABELS + PANEL * len(by_threads), TOP + pitch * len(models)

    def panel(left: int, threads: int, group: Sequence[Comparison]) -> Iterator[str]:
        yield _text(left, TOP - 10, f"{threads} thread{'s' * (threads > 1)}")
        for comparison in group:
            for index, rival in enumerate(rivals):
                if not (ratio := comparison.speedups().get(rival)):
                    continue
                top = TOP + pitch * models.index(comparison.model) + BAR * index
                yield _box(left, top, ratio * scale, BAR - 1, COLOURS[index])
                yield _text(left + ratio * scale + 4, top + BAR - 3, f"{ratio:.2f}x")
        yield _box(left + scale, TOP - 4, 1, height - TOP, "#222")

    parts = [
        _box(0, 0, width, height, "#fff"),
        _text(8, 20, f"How many times faster {subject} is than"),
    ]
    for index, rival in enumerate(rivals):
        left = 260 + 110 * index
        parts += [_box(left, 10, BAR, BAR - 1, COLOURS[index]), _text(left + BAR + 4, 20, rival)]
    parts += [_text(8, TOP + pitch * row + BAR + 3, model) for row, model in enumerate(models)]
    for column, (threads, group) in enumerate(by_threads.items()):
        parts += panel(LABELS + PANEL * column, threads, group)
    frame = f'width="{width}" height="{height}" font-family="sans-serif" font-size="12"'
    return "\n".join([f'<svg xmlns="http://www.w3.org/2000/svg" {frame}>', *parts, "</svg>\n"])


def _box(x: float, y: float, width: float, height: float, colour: str) -> str:
    return f'<rect x="{x:.0f}" y="{y}" width="{width:.0f}" height="{height}" fill="{colour}"/>'


def _text(x: float, y: float, words: str) -> str:
    return f'<text x="{x:.0f}" y="{y}">{escape(words)}</text>'
