"""The jobs that get data out, change it, and look for duplicates in it."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from benchmarks import inputs
from benchmarks.inputs import COCO, FLOWERS, MNIST
from benchmarks.jobs import KEEP_PROFILE, Job, build, job, peer
from benchmarks.measure import RECORDSMITH, Contender, execute, function

PHOTOGRAPHS = 20_000
FIVE_GIGABYTES = 47_000


def _photographs(scratch: Path, count: int) -> Path:
    folder = inputs.photographs(scratch, count)
    records = inputs.built(scratch, "records", "images", folder, KEEP_PROFILE)
    shutil.rmtree(folder)
    return records


def _export(records: Path, out: Path, format: str, count: int) -> Contender:
    command = (*RECORDSMITH, "export", records, "-o", out, "--format", format)
    return Contender("recordsmith", command, count, megabytes=500)


@job(FLOWERS)
def export_folder(scratch: Path, out: Path) -> Iterator[Job]:
    folder = inputs.photographs(scratch, PHOTOGRAPHS)
    execute(("tar", "-cf", scratch / "photos.tar", "-C", folder, "train"))
    extract = "tar", "-xf", scratch / "photos.tar", "-C", out
    tar = Contender("tar -x", extract, PHOTOGRAPHS, 0.5, other_tool=True)
    yield Job([_export(_photographs(scratch, PHOTOGRAPHS), out, "folder", PHOTOGRAPHS), tar])


def _beside_a_loop(records: Path, out: Path, format: str, library: str, count: int) -> Job:
    loop = peer(f"a loop over {library}", f"exporters.{format}", records, out)
    return Job(
        [_export(records, out, format, count), loop], function(f"exporters.{format}_summary", out)
    )


@job(FLOWERS)
def export_parquet(scratch: Path, out: Path) -> Iterator[Job]:
    yield _beside_a_loop(_photographs(scratch, PHOTOGRAPHS), out, "parquet", "pyarrow", PHOTOGRAPHS)


@job(FLOWERS)
def export_webdataset(scratch: Path, out: Path) -> Iterator[Job]:
    records = _photographs(scratch, PHOTOGRAPHS)
    yield _beside_a_loop(records, out, "webdataset", "webdataset", PHOTOGRAPHS)


@job(FLOWERS)
def export_arrayrecord(scratch: Path, out: Path) -> Iterator[Job]:
    records = _photographs(scratch, PHOTOGRAPHS)
    yield _beside_a_loop(records, out, "arrayrecord", "array-record", PHOTOGRAPHS)


@job(COCO)
def export_coco(scratch: Path, out: Path) -> Iterator[Job]:
    execute(function("coco.copies", scratch / "coco", 3800))
    records = inputs.built(scratch, "records", "detection", scratch / "coco", "--masks")
    yield _beside_a_loop(records, out, "coco", "pycocotools", 3800)


def _shuffle(records: Path, out: Path, count: int, staging: int) -> Job:
    repack = "repack", records, "-o", out
    shuffled = build(
        "repack --shuffle", count, *repack, "--shuffle", megabytes=600, staging=staging
    )
    return Job([shuffled, build("repack", count, *repack, target=1 / 3)])


@job(MNIST)
def shuffle_small(scratch: Path, out: Path) -> Iterator[Job]:
    records = inputs.built(scratch, "records", "multimnist", MNIST, "--split", "test")
    yield _shuffle(records, out, 10**7, staging=4300 * 10**6)


@job(FLOWERS)
def shuffle_photographs(scratch: Path, out: Path) -> Iterator[Job]:
    yield _shuffle(_photographs(scratch, FIVE_GIGABYTES), out, FIVE_GIGABYTES, staging=0)


@job(FLOWERS)
def update(scratch: Path, out: Path) -> Iterator[Job]:
    folder = inputs.distinct_photographs(scratch / "photos", range(PHOTOGRAPHS))
    options = "--resize", 256, "--holdout", "val=0.1"
    earlier = inputs.built(scratch, "earlier", "images", folder, *options)
    inputs.distinct_photographs(folder, range(PHOTOGRAPHS, PHOTOGRAPHS * 101 // 100))

    @contextmanager
    def holding_the_earlier() -> Iterator[None]:
        shutil.copytree(earlier, out, dirs_exist_ok=True)
        yield

    command = PHOTOGRAPHS * 101 // 100, "images", folder, "-o", out, *options
    ours = build("--update, 1% new", *command, "--update", source=holding_the_earlier)
    yield Job([ours, build("a full build", *command, target=5)])


@job(MNIST)
def duplicates(scratch: Path, out: Path) -> Iterator[Job]:
    def search(name: str, count: int, **targets: object) -> Contender:
        options = "--split", "test", "--per-digit", count // 10_000
        records = inputs.built(scratch, name, "multimnist", MNIST, *options)
        return Contender(name, (*RECORDSMITH, "inspect", records, "--duplicates"), count, **targets)

    yield Job([search("a million records", 10**6), search("a tenth", 10**5, target=0.8)])
