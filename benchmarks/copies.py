"""The jobs for the search for copies, which a build with several splits makes."""

import os
from collections.abc import Iterator
from pathlib import Path

from benchmarks import inputs
from benchmarks.inputs import FLOWERS
from benchmarks.jobs import SHORT, Job, build, job
from benchmarks.measure import Contender, execute, function

PHOTOGRAPHS, MILLION = 10_000, 1_000_000
HOLDOUT = "--holdout", "validation=0.2"
_MOST_TIMES_AS_LONG = 1.4


@job(FLOWERS)
def splits(scratch: Path, out: Path) -> Iterator[Job]:
    whole, parted = (
        inputs.distinct_photographs(scratch / "whole", range(PHOTOGRAPHS)),
        scratch / "parted",
    )
    for number, path in enumerate(sorted(whole.rglob("*.jpg"))):
        link = parted / ("train" if number % 5 else "test") / path.parent.name / path.name
        link.parent.mkdir(parents=True, exist_ok=True)
        os.link(path, link)
    own, target = "the source's train and test", 1 / _MOST_TIMES_AS_LONG
    yield Job(
        [
            build("a holdout", PHOTOGRAPHS, "images", whole, "-o", out, *HOLDOUT, megabytes=500),
            build("one split", PHOTOGRAPHS, "images", whole, "-o", out, target=target),
            build(own, PHOTOGRAPHS, "images", parted, "-o", out, megabytes=500),
            Contender("one split, the same runs", (), None, target, own, same_as="one split"),
        ],
        repeats=SHORT,
    )


def _growth(kind: str, scratch: Path, out: Path) -> Job:
    """The tenth comes first, since the first contender also runs to warm up."""

    def search(name: str, count: int, **targets: object) -> Contender:
        execute(
            function("distinct.small_pictures", source := scratch / f"{count}.zip", kind, count)
        )
        return build(name, count, "images", source, "-o", out, *HOLDOUT, "--dry-run", **targets)

    contenders = [
        search("100,000 pictures", MILLION // 10),
        search("a million", MILLION, megabytes=1500, flat=10),
        Contender("100,000, the same runs", (), None, 0.8, "a million", same_as="100,000 pictures"),
    ]
    return Job(contenders, repeats=1)


@job()
def search_unlike(scratch: Path, out: Path) -> Iterator[Job]:
    yield _growth("unlike", scratch, out)


@job()
def search_alike(scratch: Path, out: Path) -> Iterator[Job]:
    yield _growth("alike", scratch, out)
