"""What each job last measured, and the file that keeps it, with a line for each."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path


@dataclass(frozen=True)
class Row:
    """One contender's figures."""

    name: str
    rate: float | None
    spread: float | None
    """The range of the rates over their median. A single run has none."""
    megabytes: float
    versus: str | None = None
    """The row that this one is compared with."""
    ratio: float | None = None
    """That row's rate over this one's."""
    other_tool: bool = False
    record_bytes: float | None = None
    targets: dict[str, bool] = field(default_factory=dict)
    """Whether each was met."""
    serial: float | None = None
    """The share of the CPU time that only one core can do."""

    def cells(self) -> list[str]:
        """The name, the rate, the spread, the memory and the ratio, for a table."""
        spread = "" if self.spread is None else f"{self.spread:.0%}"
        return [self.name, figure(self.rate), spread, f"{self.megabytes:,.0f}", figure(self.ratio)]


@dataclass(frozen=True)
class JobResult:
    rows: list[Row]
    started: str
    """In ISO 8601, and UTC."""
    seconds: float | None
    version: str
    machine: str
    tensorflow: str | None
    """Its version, if it was installed."""


Results = dict[str, JobResult]


def load_results(path: Path) -> Results:
    results = {}
    for job in map(json.loads, path.read_text(encoding="utf-8").splitlines()):
        name, rows = job.pop("job"), [Row(**row) for row in job.pop("rows")]
        results[name] = JobResult(rows, **job)
    return results


def save_results(results: Results, path: Path) -> None:
    lines = ({"job": name, **asdict(results[name])} for name in sorted(results))
    text = "".join(f"{json.dumps(line, ensure_ascii=False)}\n" for line in lines)
    # An interruption here must not cost the jobs that were stored before.
    (staged := path.with_suffix(".tmp")).write_text(text, encoding="utf-8")
    staged.replace(path)


def figure(value: float | None) -> str:
    """Three significant digits."""
    return "" if value is None else f"{float(f'{value:.3g}'):,.10g}"
