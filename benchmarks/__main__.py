"""Runs the jobs and prints one Markdown table. Exits with 1 if a target is missed."""

import argparse
import json
import os
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from statistics import median

from benchmarks import annotated, changing, packed, pixels, remote  # noqa: F401 (they add jobs)
from benchmarks.inputs import DATA
from benchmarks.jobs import JOBS, Job
from benchmarks.measure import Contender, Run, execute, measure


def run_job(job: Job, out: Path, repeats: int) -> dict[str, list[Run]]:
    """In turns, so that a drift in the machine's speed touches all alike."""
    runs: dict[str, list[Run]] = {contender.name: [] for contender in job.contenders}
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
                    sys.exit(f"the output of {contender.name} is not equivalent to ours")
    return runs


def checks(job: Job, one: Contender, runs: dict[str, list[Run]]) -> Iterator[tuple[str, bool]]:
    own, ours = runs[one.name], runs[one.versus or job.contenders[0].name]
    if one.target:
        yield f"{one.target:,.4g}×", rate(ours) >= one.target * rate(own)
    if one.peer:
        yield "ahead", min(run.rate for run in ours) > max(run.rate for run in own)
    if one.megabytes:
        yield f"{one.megabytes} MB", max(run.megabytes for run in own) < one.megabytes
    if one.flat:
        most = one.flat * max(run.megabytes for run in ours)
        yield f"{one.flat}× its memory", max(run.megabytes for run in own) <= most
    if job.size and job.size[0] == one.name:
        mine, theirs = ours[0].bytes_each, own[0].bytes_each
        yield f"{mine:,.0f} bytes a record to its {theirs:,.0f}", mine <= job.size[1] * theirs


def rate(runs: list[Run]) -> float:
    return median(run.rate for run in runs)


def figure(value: float) -> str:
    return f"{float(f'{value:.3g}'):,.10g}"


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("jobs", nargs="*", metavar="JOB", help=f"of {', '.join(JOBS)}")
    parser.add_argument("--repeats", type=int, help="default: 3, and 5 for short jobs")
    parser.add_argument("--scratch", default="/dev/shm", help="needs 18 GB (default: %(default)s)")
    options = parser.parse_args()
    if unknown := set(options.jobs) - JOBS.keys():
        parser.error(f"no such job: {', '.join(unknown)}")
    if not DATA.is_dir():
        parser.error("set RECORDSMITH_SHARED to the folder of the public test data")
    os.environ |= {"TF_CPP_MIN_LOG_LEVEL": "3"}
    print("| Job | Contender | A second | Spread | Peak MB | Ours ÷ it | Targets |")
    print("| --- | --- | --: | --: | --: | --: | --- |")
    missed = False
    for name in options.jobs or JOBS:
        with tempfile.TemporaryDirectory(dir=options.scratch) as scratch:
            out = Path(scratch, "out")
            with JOBS[name](Path(scratch), out) as job:
                runs = run_job(job, out, options.repeats or job.repeats)
        references = {job.contenders[0].name, *(one.versus for one in job.contenders)}
        for one in job.contenders:
            own, ours = runs[one.name], runs[one.versus or job.contenders[0].name]
            rates, results = [run.rate for run in own], list(checks(job, one, runs))
            missed |= not all(met for _, met in results)
            cells = [
                name if one is job.contenders[0] else "",
                one.name,
                figure(rate(own)),
                f"{(max(rates) - min(rates)) / rate(own):.0%}",
                f"{max(run.megabytes for run in own):,.0f}",
                "" if one.name in references and not one.target else figure(rate(ours) / rate(own)),
                "; ".join(f"{what}: {'met' if met else '**missed**'}" for what, met in results),
            ]
            print(f"| {' | '.join(cells)} |", flush=True)
    return int(missed)


sys.exit(main())
