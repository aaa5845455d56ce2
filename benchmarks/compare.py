"""Running one job's contenders, and working out their ratios and targets."""

import json
import tempfile
from collections.abc import Iterator
from pathlib import Path
from statistics import median

from benchmarks.jobs import Definition, Job
from benchmarks.measure import PEERS, Contender, JobError, Run, execute, measure
from benchmarks.results import Row

Runs = dict[str, list[Run]]


def compare(definition: Definition, scratch: Path, repeats: int | None) -> list[Row]:
    if PEERS in definition.needs and not PEERS.is_dir():
        raise JobError(f"needs the other loaders in {PEERS}; run `make bench-peers`")
    if absent := [str(folder) for folder in definition.needs if not folder.is_dir()]:
        raise JobError(f'needs {" and ".join(absent)}; see "The data" in docs/benchmarks.md')
    with tempfile.TemporaryDirectory(dir=scratch) as folder:
        out = Path(folder, "out")
        with definition.prepare(Path(folder), out) as job:
            runs = _run_in_turns(job, out, repeats or job.repeats)
    return [_row(job, contender, runs) for contender in job.contenders]


def _run_in_turns(job: Job, out: Path, repeats: int) -> Runs:
    """In turns, so that a drift in the machine's speed touches all alike."""
    runs: Runs = {contender.name: [] for contender in job.contenders}
    first, summaries = job.contenders[0], []
    warm_up = measure(first, out)
    for turn in range(repeats):
        for contender in job.contenders:
            if contender.same_as:
                runs[contender.name] = runs[contender.same_as]
                continue
            own = runs[contender.name]
            own.append(measure(contender, out, (own[0] if own else warm_up).bytes))
            if contender.check and not turn:
                execute(contender.check)
            if job.summary and not turn and (contender.peer or contender is first):
                summaries.append(json.loads(execute(job.summary)[0])["result"])
                if summaries[-1] != summaries[0]:
                    raise JobError(f"the output of {contender.name} is not equivalent to ours")
    return runs


def _row(job: Job, one: Contender, runs: Runs) -> Row:
    first = job.contenders[0].name
    versus = one.versus or first
    own, rates = runs[one.name], [run.rate for run in runs[one.name]]
    is_reference = one.name in {first, *(each.versus for each in job.contenders)}
    compared = bool(one.target) or not is_reference
    sized = job.size and one.name in (first, job.size[0])
    return Row(
        one.name,
        rate=_rate(own),
        spread=(max(rates) - min(rates)) / _rate(own) if len(own) > 1 else None,
        megabytes=max(run.megabytes for run in own),
        versus=versus if compared else None,
        ratio=_rate(runs[versus]) / _rate(own) if compared else None,
        other_tool=one.peer or one.other_tool,
        record_bytes=own[0].bytes_each if sized else None,
        targets=dict(_targets(job, one, own, runs[versus])),
        serial=_serial(own),
    )


def _targets(
    job: Job, one: Contender, own: list[Run], ours: list[Run]
) -> Iterator[tuple[str, bool]]:
    if one.target:
        yield f"{one.target:,.4g}×", _rate(ours) >= one.target * _rate(own)
    if one.peer:
        yield "ahead", min(run.rate for run in ours) > max(run.rate for run in own)
    if one.megabytes:
        yield f"{one.megabytes} MB", max(run.megabytes for run in own) < one.megabytes
    if one.flat:
        most = one.flat * max(run.megabytes for run in ours)
        yield f"{one.flat}× its memory", max(run.megabytes for run in own) <= most
    if one.serial:
        yield f"{_serial(own):.1%} serial, under {one.serial:.0%}", _serial(own) < one.serial
    if job.size and job.size[0] == one.name:
        mine, theirs = ours[0].bytes_each, own[0].bytes_each
        yield f"{mine:,.0f} bytes a record to its {theirs:,.0f}", mine <= job.size[1] * theirs


def _serial(runs: list[Run]) -> float | None:
    return None if runs[0].serial is None else median(run.serial for run in runs)


def _rate(runs: list[Run]) -> float:
    return median(run.rate for run in runs)
