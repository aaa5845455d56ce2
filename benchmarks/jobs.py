"""Each job: its contenders, ours first, and the targets."""

import sys
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from benchmarks import inputs
from benchmarks.inputs import FLOWERS, LARGE, MNIST
from benchmarks.measure import RECORDSMITH, Contender, execute, function

SHORT = 5
"""Repeats for a job whose runs take a few seconds at most, and so vary more."""
KEYS = ("image/encoded", "image/class/label")
KEEP_PROFILE = "--keep-profile"
"""The other tools ignore colour profiles, and our output must be equivalent to theirs."""
WRITING = "recordsmith, after planning"


@dataclass(frozen=True)
class Job:
    contenders: list[Contender]
    summary: tuple[object, ...] | None = None
    """Prints the same for equivalent outputs."""
    size: tuple[str, float] | None = None
    """Our records may be at most so many times as large as this contender's."""
    repeats: int = 3


@dataclass(frozen=True)
class Definition:
    needs: tuple[Path, ...]
    """The folders of public data that the job reads, and that of the peers' environment."""
    prepare: Callable[[Path, Path], AbstractContextManager[Job]]
    """Takes a scratch folder, and the folder for each contender's output."""


JOBS: dict[str, Definition] = {}


Define = Callable[[Path, Path], Iterator[Job]]


def job(*needs: Path, in_two: bool = False) -> Callable[[Define], None]:
    """Register a job under its function's name.

    A job `in_two` keeps the rows that are compared with other tools. The rest become the job
    `NAME-more`, so that the chart can be measured without them.
    """

    def register(define: Define) -> None:
        name = define.__name__.replace("_", "-")
        if in_two:
            JOBS[name] = _definition(needs, define, beside_other_tools)
            JOBS[f"{name}-more"] = _definition(needs, define, beside_itself)
        else:
            JOBS[name] = Definition(needs, contextmanager(define))

    return register


def _definition(needs: tuple[Path, ...], define: Define, part: Callable[[Job], Job]) -> Definition:
    @contextmanager
    def prepare(scratch: Path, out: Path) -> Iterator[Job]:
        with contextmanager(define)(scratch, out) as whole:
            yield part(whole)

    return Definition(needs, prepare)


def beside_other_tools(whole: Job) -> Job:
    tools = {each.name for each in whole.contenders if each.peer or each.other_tool}
    theirs = [each for each in whole.contenders if {each.name, each.same_as} & tools]
    kept = {whole.contenders[0].name, *(n for each in theirs for n in (each.name, each.versus))}
    return replace(whole, contenders=[each for each in whole.contenders if each.name in kept])


def beside_itself(whole: Job) -> Job:
    _, *compared = beside_other_tools(whole).contenders
    return Job([each for each in whole.contenders if each not in compared], repeats=whole.repeats)


def build(name: str, count: int, *arguments: object, **targets: object) -> Contender:
    return Contender(name, (*RECORDSMITH, "build", *arguments), count, **targets)


def peer(name: str, *call: object, target: float | None = None) -> Contender:
    return Contender(name, function(*call), target=target, peer=True)


def beside_writing(out: Path, count: int, size: int, arguments: tuple) -> list[Contender]:
    return [
        Contender(WRITING, function("ours.after_planning", count, *arguments)),
        Contender("limit: writing", function("limits.write", out, size, count), None, 0.5, WRITING),
    ]


@job(MNIST, in_two=True)
def multimnist(scratch: Path, out: Path) -> Iterator[Job]:
    ours = ("multimnist", MNIST, "--split", "test", "-o", out)
    contenders = [
        build("recordsmith", 10**7, *ours, megabytes=400),
        peer("TensorFlow loop", "loops.multimnist", MNIST, out, target=1000),
        peer("tf.data", "tfdata.multimnist", MNIST, out),
        peer("NumPy and zlib, pool", "pools.multimnist", MNIST, out, target=20),
        Contender("limit: writing", function("limits.write", out, 4160 * 10**6, 10**7)),
        build("recordsmith, 1 worker", 10**7, *ours, "--workers", 1, target=1.8),
        build("recordsmith, a tenth the size", 10**6, *ours, "--per-digit", 100, target=0.9),
    ]
    yield Job(contenders, function("summaries.overlays", out), ("TensorFlow loop", 1))


@job(MNIST)
def nosaic(scratch: Path, out: Path) -> Iterator[Job]:
    ours = ("nosaic", MNIST, "--split", "train", "-o", out)
    contenders = [
        build("recordsmith", 60_000, *ours, megabytes=500),
        peer("TensorFlow loop", "loops.nosaic", MNIST, out, target=12),
        peer("NumPy, pool", "pools.nosaic", MNIST, out),
        *beside_writing(out, 60_000, 60_000 * 15_734, ours),
    ]
    yield Job(contenders, function("summaries.same_start", out), repeats=SHORT)


@job(MNIST, in_two=True)
def classwise(scratch: Path, out: Path) -> Iterator[Job]:
    ours = ("classwise", MNIST, "-o", out)
    contenders = [
        build("recordsmith", 70_000, *ours, megabytes=500),
        peer("TensorFlow loop", "loops.classwise", MNIST, out, target=4),
        peer("NumPy, pool", "pools.classwise", MNIST, out),
        *beside_writing(out, 70_000, 70_000 * 3276, ours),
    ]
    yield Job(contenders, function("summaries.same_start", out), repeats=SHORT)


@job(MNIST)
def multimnist_index(scratch: Path, out: Path) -> Iterator[Job]:
    ours = ("multimnist-index", MNIST, "--split", "test", "-o", out)
    contenders = [
        build("recordsmith", 10_000, *ours, megabytes=500),
        peer("NumPy loop", "loops.index", MNIST, out, target=10),
        peer("NumPy, pool", "pools.index", MNIST, out),
        *beside_writing(out, 10_000, 240 * 10**6, ours),
    ]
    yield Job(contenders, function("summaries.pairs", out, MNIST), repeats=SHORT)


@job(FLOWERS)
def pyramid(scratch: Path, out: Path) -> Iterator[Job]:
    photos = inputs.photographs(scratch, 3000)
    limit = function("limits.decode_and_write", photos, out, 1_048_900)
    contenders = [
        build("recordsmith", 3000, "pyramid", photos, "-o", out, megabytes=500),
        peer("TensorFlow loop", "loops.pyramid", photos, out, target=8),
        peer("tf.data", "tfdata.pyramid", photos, out),
        Contender("limit: decoding and writing", limit, target=0.7),
        build(
            "recordsmith, a tenth the size",
            300,
            "pyramid",
            inputs.photographs(scratch, 300),
            "-o",
            out,
            target=0.9,
        ),
    ]
    yield Job(contenders, function("summaries.same_start", out), repeats=SHORT)


@job(FLOWERS, in_two=True)
def imagenet(scratch: Path, out: Path) -> Iterator[Job]:
    photos, tenth = inputs.photographs(scratch, 10_000), inputs.photographs(scratch, 1000)
    contenders = [
        build("recordsmith", 10_000, "imagenet", photos, "-o", out, megabytes=500),
        peer("TensorFlow loop", "loops.imagenet", photos, out, target=4),
        peer("tf.data", "tfdata.checked_jpegs", photos, out, 1),
        Contender("limit: libjpeg-turbo", function("limits.check", photos), target=0.85),
        build("recordsmith, a tenth the size", 1000, "imagenet", tenth, "-o", out, target=0.9),
    ]
    yield Job(contenders, function("summaries.same_start", out, *KEYS))


@job(FLOWERS)
def images(scratch: Path, out: Path) -> Iterator[Job]:
    photos = inputs.photographs(scratch, 10_000)
    ours = ("images", photos, "-o", out, KEEP_PROFILE)
    contenders = [
        build("recordsmith", 10_000, *ours, megabytes=500),
        peer("tf.data", "tfdata.checked_jpegs", photos, out, 0),
        peer("TensorFlow Datasets, no check", "tfds.images", photos, out),
        Contender("limit: libjpeg-turbo", function("limits.check", photos), target=0.85),
        build("recordsmith, 1 worker", 10_000, *ours, "--workers", 1, target=1.8),
        Contender(
            "limit: the same, 1 thread",
            function("limits.check", photos, 1),
            versus="limit: libjpeg-turbo",
        ),
        build("recordsmith, converting profiles", 10_000, "images", photos, "-o", out),
    ]
    yield Job(contenders, function("summaries.same_set", out, *KEYS))


@job(FLOWERS)
def header_check(scratch: Path, out: Path) -> Iterator[Job]:
    photos = inputs.photographs(scratch, 20_000)
    options = "--check", "header", KEEP_PROFILE
    ours = build("recordsmith", 20_000, "images", photos, "-o", out, *options)
    tar = function("limits.tar", photos, out, 20_000)
    yield Job([ours, Contender("tar -c", tar, target=0.5, other_tool=True)])


@job(LARGE)
def resize(scratch: Path, out: Path) -> Iterator[Job]:
    photos = inputs.photographs(scratch, 800, LARGE)
    ours = build("recordsmith", 800, "images", photos, "-o", out, "--resize", 256, megabytes=500)
    loop = function("pools.pillow_loop", photos, out)
    yield Job([ours, Contender("Pillow loop", loop, target=3, other_tool=True)])


@job(FLOWERS)
def planning(scratch: Path, out: Path) -> Iterator[Job]:
    def plan(name: str, count: int, **targets: object) -> Contender:
        source = inputs.many_files(scratch, count)
        return build(name, count, "images", source, "-o", out, "--dry-run", **targets)

    execute(function("packing.many_members", archive := scratch / "files.zip", 1_300_000))
    dry_run = ("images", archive, "-o", out, "--dry-run")
    contenders = [
        plan("1.3 million files", 1_300_000, megabytes=700),
        plan("a tenth", 130_000, target=0.8),
        build("a zip of 1.3 million", 1_300_000, *dry_run, megabytes=700),
    ]
    yield Job(contenders)


def _gzip(plain: Path, out: Path, count: int, *ours: object) -> Job:
    contenders = [
        build("recordsmith", count, *ours, "-o", out, "--compression", "gzip"),
        peer("TensorFlow's writer alone", "tfdata.gzip", plain, out, target=1.8),
    ]
    return Job(contenders, function("summaries.same_start", out), (contenders[1].name, 1.05))


@job(MNIST)
def gzip_classwise(scratch: Path, out: Path) -> Iterator[Job]:
    ours = ("classwise", MNIST)
    yield _gzip(inputs.built(scratch, "plain", *ours), out, 70_000, *ours)


@job(MNIST)
def gzip_multimnist(scratch: Path, out: Path) -> Iterator[Job]:
    ours = ("multimnist", MNIST, "--split", "test", "--per-digit", 50)
    yield _gzip(inputs.built(scratch, "plain", *ours), out, 500_000, *ours)


@job()
def writer(scratch: Path, out: Path) -> Iterator[Job]:
    loop = function("loops.write", out)
    contenders = [
        Contender("Writer.write", function("ours.write", out)),
        Contender("TensorFlow loop", loop, target=4, peer=True),
        peer("tfrecord package", "tfrecord_package.write", out),
        Contender("Writer.write_batch", function("ours.write_batch", out)),
        Contender("TensorFlow loop, again", loop, target=20, versus="Writer.write_batch"),
    ]
    yield Job(contenders, function("summaries.same_start", out))


def _reading(source: Path, count: int, target: float) -> list[Contender]:
    return [
        Contender("batches", function("ours.read", source, "ordered")),
        peer("tf.data", "tfdata.read", source, target=target),
        peer("tfrecord package, no CRC", "tfrecord_package.read", source),
        Contender("shuffled batches", function("ours.read", source, "shuffled")),
        Contender(
            "batches, again",
            function("ours.read", source, "ordered"),
            None,
            0.2,
            "shuffled batches",
        ),
        Contender("verify", function("ours.verify", source, count)),
        Contender("limit: reading", function("limits.read", source, count), None, 1 / 3, "verify"),
    ]


@job(MNIST, in_two=True)
def read_multimnist(scratch: Path, out: Path) -> Iterator[Job]:
    ours = ("multimnist", MNIST, "--split", "test")
    large = inputs.built(scratch, "large", *ours)
    small = inputs.built(scratch, "small", *ours, "--per-digit", 1)
    pick = "open, len and one of 10,000,000"
    yield Job(
        [
            *_reading(large, 10**7, 10),
            Contender(pick, function("ours.open_and_pick", large)),
            Contender("the same of 10,000", function("ours.open_and_pick", small), None, 0.8, pick),
        ]
    )


@job(MNIST)
def read_classwise(scratch: Path, out: Path) -> Iterator[Job]:
    source = inputs.built(scratch, "plain", "classwise", MNIST, "--split", "train")
    yield Job(_reading(source, 60_000, 4), repeats=SHORT)


@job(LARGE)
def cluster(scratch: Path, out: Path) -> Iterator[Job]:
    from tests.servers import dask_scheduler, dask_worker

    photos = inputs.photographs(scratch, 500, LARGE)
    ours = ("images", photos, "-o", out, "--resize", 512, "--shards", 50)
    with dask_scheduler() as address, dask_worker(address), dask_worker(address):
        yield Job(
            [
                build("two Dask workers", 500, *ours, "--scheduler", address),
                build("two threads", 500, *ours, "--workers", 2, target=0.8),
            ]
        )


@job()
def start_up(scratch: Path, out: Path) -> Iterator[Job]:
    numpy = Contender("import numpy", (sys.executable, "-c", "import numpy"), 1, target=0.5)
    yield Job([Contender("recordsmith --help", (*RECORDSMITH, "--help"), 1), numpy], repeats=SHORT)
