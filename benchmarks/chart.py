"""The chart of the headline ratios."""

import textwrap
from pathlib import Path

from matplotlib.figure import Figure

from benchmarks.headlines import headlines
from benchmarks.origin import in_words
from benchmarks.results import Results, figure

_FASTER, _SLOWER, _UNCLEAR, _QUIET = "#1f6fb2", "#c8551b", "#a9b4be", "#555555"
_TICKS = (0.1, 0.2, 0.5, 1, 2, 5, 10, 20, 50, 100)


def draw(results: Results, path: Path) -> None:
    shown = headlines(results)
    ratios = [each.fastest_other.ratio for each in shown]
    # The background is opaque, so that the text can be read on a dark page too.
    chart = Figure(figsize=(8.4, 7.2), facecolor="white")
    axes = chart.add_axes((0.42, 0.165, 0.56, 0.735))
    for place, (_, task, ours, other) in enumerate(shown):
        unclear = max(other.ratio, 1 / other.ratio) - 1 < max(ours.spread, other.spread)
        colour = _UNCLEAR if unclear else _FASTER if other.ratio > 1 else _SLOWER
        axes.barh(place, other.ratio - 1, left=1, height=0.6, color=colour)
        note = ", within the spread" if unclear else "" if other.ratio > 1 else ", slower"
        label = f"{figure(other.ratio)}×{note}"
        axes.text(max(other.ratio, 1) * 1.06, place, label, va="center", size=11.5)
        margin = {"x": -0.72, "transform": axes.get_yaxis_transform()}
        axes.text(y=place - 0.02, s=task, size=11.5, **margin)
        axes.text(y=place + 0.33, s=f"against {other.name}", size=9.5, color=_QUIET, **margin)
    axes.set_xscale("log")
    axes.set_xticks(_TICKS, [f"{tick}×" for tick in _TICKS], size=10.5)
    axes.minorticks_off()
    axes.set(xlim=(min(1, *ratios) / 1.25, max(ratios) * 2), ylim=(len(shown) - 0.4, -0.6))
    axes.set(yticks=[], axisbelow=True)
    axes.set_xlabel("Our rate ÷ its rate, on a logarithmic scale", size=10.5)
    axes.grid(axis="x", color="#e8e8e8")
    axes.axvline(1, color="black", linewidth=1)
    axes.spines[["left", "right", "top"]].set_visible(False)
    title = "recordsmith's speed against the fastest other tool that we tried"
    chart.text(0.017, 0.94, title, size=14, weight="bold")
    caption = textwrap.fill(f"Measured {in_words([results[each.job] for each in shown])}.", 115)
    chart.text(0.017, 0.08, caption, size=9, color=_QUIET, va="top")
    chart.savefig(path, dpi=150, metadata={"Software": None})
