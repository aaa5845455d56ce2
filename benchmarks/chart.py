"""The chart of the headline ratios."""

import textwrap
from pathlib import Path

from matplotlib.figure import Figure

from benchmarks.headlines import headlines
from benchmarks.origin import in_words
from benchmarks.results import Results, figure

_FASTER, _SLOWER, _UNCLEAR, _QUIET = "#1f6fb2", "#c8551b", "#a9b4be", "#555555"
_TICKS = (0.1, 0.2, 0.5, 1, 2, 5, 10, 20, 50, 100)
_ABOVE, _TASK, _BELOW = 0.72, 0.47, 1.19
"""In inches."""
_FURTHER_BAR = 0.7
"""Of a task's height."""


def draw(results: Results, path: Path) -> None:
    shown = headlines(results)
    ratios = [other.ratio for each in shown for other in each.others]
    bars, place = [], -1.0
    for _, task, ours, others in shown:
        for other in others:
            first = other is others[0]
            place += 1 if first else _FURTHER_BAR
            bars.append((place, task if first else "", ours, other))
    height = _ABOVE + _TASK * (place + 1.2) + _BELOW
    # The background is opaque, so that the text can be read on a dark page too.
    chart = Figure(figsize=(8.4, height), facecolor="white")
    axes = chart.add_axes((0.42, _BELOW / height, 0.56, 1 - (_ABOVE + _BELOW) / height))
    for place, task, ours, other in bars:
        unclear = max(other.ratio, 1 / other.ratio) - 1 < max(ours.spread, other.spread)
        colour = _UNCLEAR if unclear else _FASTER if other.ratio > 1 else _SLOWER
        axes.barh(place, other.ratio - 1, left=1, height=0.6, color=colour)
        note = ", within the spread" if unclear else "" if other.ratio > 1 else ", slower"
        label = f"{figure(other.ratio)}×{note}"
        axes.text(max(other.ratio, 1) * 1.06, place, label, va="center", size=11.5)
        margin = {"x": -0.72, "transform": axes.get_yaxis_transform()}
        axes.text(y=place - 0.02, s=task, size=11.5, **margin)
        below = place + (0.33 if task else 0.1)
        axes.text(y=below, s=f"against {other.name}", size=9.5, color=_QUIET, **margin)
    axes.set_xscale("log")
    axes.set_xticks(_TICKS, [f"{tick}×" for tick in _TICKS], size=10.5)
    axes.minorticks_off()
    axes.set(xlim=(min(1, *ratios) / 1.25, max(ratios) * 2), ylim=(place + 0.6, -0.6))
    axes.set(yticks=[], axisbelow=True)
    axes.set_xlabel("Our rate ÷ its rate, on a logarithmic scale", size=10.5)
    axes.grid(axis="x", color="#e8e8e8")
    axes.axvline(1, color="black", linewidth=1)
    axes.spines[["left", "right", "top"]].set_visible(False)
    title = "recordsmith's speed against other tools, the fastest we tried first"
    chart.text(0.017, 1 - 0.43 / height, title, size=14, weight="bold")
    caption = textwrap.fill(f"Measured {in_words([results[each.job] for each in shown])}.", 115)
    chart.text(0.017, 0.58 / height, caption, size=9, color=_QUIET, va="top")
    chart.savefig(path, dpi=150, metadata={"Software": None})
