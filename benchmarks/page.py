"""The generated parts of docs/benchmarks.md, each between `<!-- NAME -->` and `<!-- end -->`."""

import re
import textwrap
from collections.abc import Iterable, Iterator

from benchmarks.headlines import headlines
from benchmarks.origin import in_words
from benchmarks.results import Results, Row, figure

_PART = re.compile(r"^(<!-- (\w+)(.*?) -->\n).*?^<!-- end -->", re.MULTILINE | re.DOTALL)
_NARROW_LEAD = 1.5


def fill(text: str, results: Results) -> str:
    def part(match: re.Match[str]) -> str:
        marker, name, arguments = match.groups()
        return f"{marker}\n{_PARTS[name](results, *arguments.split())}\n\n<!-- end -->"

    return _PART.sub(part, text)


def _origin(results: Results) -> str:
    text = (
        f"The figures were measured {in_words(results.values())}. Each job has "
        "[its own date and version](#dates-and-versions)."
    )
    return textwrap.fill(text, 100, break_on_hyphens=False, break_long_words=False)


def _dates(results: Results) -> str:
    runs: dict[tuple[str, str], list[str]] = {}
    for name, job in sorted(results.items()):
        runs.setdefault((job.started[:10], job.version), []).append(f"`{name}`")
    rows = ([*run, ", ".join(runs[run])] for run in sorted(runs, reverse=True))
    return _table(["Date", "Version", "Jobs"], [], rows)


def _headlines(results: Results) -> str:
    rows = (
        ["", "", other.name, "", figure(other.ratio)]
        if place
        else [task, f"`{job}`", other.name, figure(ours.rate), figure(other.ratio)]
        for job, task, ours, others in headlines(results)
        for place, other in enumerate(others)
    )
    return _table(
        ["Task", "Job", "Other tool, fastest first"], ["Ours, a second", "Ours ÷ it"], rows
    )


def _jobs(results: Results, *names: str) -> str:
    rows = []
    for name in names:
        if name not in results:
            rows.append([f"`{name}`", "not measured yet", "", "", "", ""])
            continue
        first, *rest = results[name].rows
        rows.append([f"`{name}`", *first.cells()])
        for row in rest:
            *cells, ratio = row.cells()
            other_reference = row.versus not in (None, first.name)
            rows.append(["", *cells, f"{ratio} ({row.versus})" if other_reference else ratio])
    return _table(["Job", "Contender"], ["A second", "Spread", "Peak MB", "Ours ÷ it"], rows)


def _serial(results: Results) -> str:
    rows = [
        [row.name, f"{row.serial:.1%}"]
        for job in results.values()
        for row in job.rows
        if row.serial is not None
    ]
    return _table(["Recipe"], ["Serial share of the CPU time"], rows or [["not measured yet", ""]])


def _losses(results: Results) -> str:
    pairs = [each for each in _beside_other_tools(results) if each[2].ratio < _NARROW_LEAD]
    rows = (
        [f"`{job}`", other.name, figure(other.ratio), f"{ours.spread:.0%}", f"{other.spread:.0%}"]
        for job, ours, other in sorted(pairs, key=lambda each: each[2].ratio)
    )
    table = _table(["Job", "Other tool"], ["Ours ÷ it", "Our spread", "Its spread"], rows)
    return f"Another tool is faster, or we lead it by less than {_NARROW_LEAD}×:\n\n{table}"


def _memory(results: Results) -> str:
    rows = (
        [f"`{job}`", other.name, f"{ours.megabytes:,.0f}", f"{other.megabytes:,.0f}"]
        for job, ours, other in _beside_other_tools(results)
        if round(other.megabytes) < round(ours.megabytes)
    )
    return _table(["Job", "Other tool"], ["Our peak MB", "Its peak MB"], rows)


def _sizes(results: Results) -> str:
    rows = (
        [f"`{job}`", other.name, f"{ours.record_bytes:,.0f}", f"{other.record_bytes:,.0f}"]
        for job, ours, other in _beside_other_tools(results)
        if other.record_bytes
    )
    return _table(["Job", "Other tool"], ["Our bytes a record", "Its bytes a record"], rows)


def _beside_other_tools(results: Results) -> Iterator[tuple[str, Row, Row]]:
    """Each job's name, our row, and the row of another tool that is compared with it."""
    for name, job in sorted(results.items()):
        rows = {row.name: row for row in job.rows}
        yield from ((name, rows[row.versus], row) for row in job.rows if row.other_tool)


def _table(texts: list[str], numbers: list[str], rows: Iterable[list[str]]) -> str:
    lines = [[*texts, *numbers], ["---"] * len(texts) + ["--:"] * len(numbers), *rows]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)


_PARTS = {
    "origin": _origin,
    "dates": _dates,
    "headlines": _headlines,
    "jobs": _jobs,
    "losses": _losses,
    "memory": _memory,
    "serial": _serial,
    "sizes": _sizes,
}
