"""The jobs for boxes and masks, on copies of COCO's pictures and annotations."""

from collections.abc import Iterator
from pathlib import Path

from benchmarks.inputs import COCO
from benchmarks.jobs import KEEP_PROFILE, Job, build, job, peer
from benchmarks.measure import Contender, execute, function

ORIGINALS = 38
COMPARED = 20 * ORIGINALS
"""The outputs are compared on so many pictures, which is all that the slowest peer writes."""
TRAIN_PICTURES, TRAIN_OBJECTS = 118_000, 860_000


def _copies(scratch: Path, count: int) -> Path:
    execute(function("coco.copies", folder := scratch / f"coco{count}", count))
    return folder


def _beside_model_garden(scratch: Path, out: Path, theirs: int, target: float, *masks: str) -> Job:
    ours = 300 * ORIGINALS
    source = _copies(scratch, ours)
    arguments = "detection", source, "-o", out, KEEP_PROFILE, *masks
    contenders = [build("recordsmith", ours, *arguments, megabytes=500)]
    source = source if theirs == ours else _copies(scratch, theirs)
    for processes, name in (0, "no pool"), (2, "2 processes"), (4, "4 processes"):
        call = "model_garden.coco", source, out, processes, *masks
        contenders.append(peer(f"Model Garden, {name}", *call, target=target))
    return Job(contenders, function("coco.summary", out, COMPARED), (contenders[2].name, 1))


@job(COCO)
def coco_boxes(scratch: Path, out: Path) -> Iterator[Job]:
    yield _beside_model_garden(scratch, out, 300 * ORIGINALS, 1.5)


@job(COCO)
def coco_masks(scratch: Path, out: Path) -> Iterator[Job]:
    yield _beside_model_garden(scratch, out, COMPARED, 10, "--masks")


@job(COCO)
def coco_planning(scratch: Path, out: Path) -> Iterator[Job]:
    source = scratch / "coco"
    execute(function("coco.large_file", source, TRAIN_PICTURES, TRAIN_OBJECTS))
    plan = "detection", source, "-o", out, "--dry-run"
    load = function("coco.load_json", source)
    yield Job(
        [
            build("a dry run", TRAIN_PICTURES, *plan, megabytes=1200),
            Contender("json.load", load, target=1),
            build("with --masks", TRAIN_PICTURES, *plan, "--masks", megabytes=1200),
            Contender("json.load, the same runs", (), None, 1, "with --masks", same_as="json.load"),
        ]
    )
