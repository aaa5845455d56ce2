"""The jobs of the loader: recipes for training, beside other loaders."""

from collections.abc import Iterator
from pathlib import Path

from benchmarks import inputs, pixels
from benchmarks.contenders import CORES
from benchmarks.inputs import COCO, FLOWERS
from benchmarks.jobs import KEEP_PROFILE, SHORT, Job, job, peer
from benchmarks.measure import PEERS, RECORDSMITH, Contender, execute, function, peers_function

BY_HAND = "OpenCV by hand, on SPDL"
TINY_PICTURES, EPOCHS = 50_000, 8
COCO_PICTURES = 3800


def _loader(name: str, call: str, *arguments: object, **targets: object) -> Contender:
    return Contender(name, function(f"loaders.{call}", *arguments), **targets)


def _peer(name: str, *call: object, target: float) -> Contender:
    return Contender(name, peers_function(*call), target=target, peer=True)


def _batches(each: int) -> int:
    """A peer's worker makes a whole batch, so each core gets the same number, and none idles."""
    return each * CORES


def _photographs(scratch: Path) -> Path:
    return inputs.photographs(scratch, pixels.PHOTOGRAPHS)


def _shards(scratch: Path, count: int) -> Path:
    photos = _photographs(scratch)
    return inputs.built(scratch, f"shards{count}", "imagenet", photos, "--shards", count)


@job(FLOWERS, PEERS)
def randaugment(scratch: Path, out: Path) -> Iterator[Job]:
    photos = _photographs(scratch)
    yield Job(
        [
            _loader("Loader", "randaugment", pixels.stored(scratch), megabytes=600),
            _peer("timm", "timm.randaugment", photos, _batches(3), target=4),
            _peer("Albumentations", "albumentations.randaugment", photos, _batches(4), target=2),
            _peer(BY_HAND, "by_hand.randaugment", photos, _batches(6), target=1.5),
        ]
    )


def _beside_record_readers(source: Path, target: float) -> list[Contender]:
    execute((*RECORDSMITH, "dali-index", source, "-o", index := source.with_name("index")))
    return [
        _loader("Loader", "crops", source, megabytes=500),
        peer("tf.data", "tfdata_pixels.augmented", source, target=target),
        peer("DALI on the CPU", "dali.augmented", source, index, target=target),
    ]


def _variations(source: Path) -> list[Contender]:
    return [
        _loader("Loader, 1 worker", "crops", source, 1, target=1.8),
        _loader("Loader, float32", "normalized", source),
    ]


@job(FLOWERS, PEERS)
def augment(scratch: Path, out: Path) -> Iterator[Job]:
    photos, beton = _photographs(scratch), scratch / "photographs.beton"
    execute(peers_function("ffcv.write_photographs", photos, beton))
    yield Job(
        [
            *_beside_record_readers(pixels.stored(scratch), 2),
            _peer(BY_HAND, "by_hand.crops", photos, _batches(8), target=2),
            _peer("FFCV", "ffcv.crops", beton, _batches(5), target=2),
        ]
    )


@job(FLOWERS)
def augment_more(scratch: Path, out: Path) -> Iterator[Job]:
    source = pixels.stored(scratch)
    yield Job([_loader("Loader", "crops", source, megabytes=500), *_variations(source)])


@job(FLOWERS)
def augment_256(scratch: Path, out: Path) -> Iterator[Job]:
    source = pixels.stored(scratch, "--resize", 256)
    yield Job([*_beside_record_readers(source, 1.5), *_variations(source)])


@job(FLOWERS)
def augment_shards(scratch: Path, out: Path) -> Iterator[Job]:
    contenders = [
        _loader("1,024 shards", "crops", _shards(scratch, 1024), megabytes=500),
        _loader("two shards", "crops", _shards(scratch, 2), target=0.95),
    ]
    yield Job(contenders, repeats=SHORT)


@job(FLOWERS, PEERS)
def tiny(scratch: Path, out: Path) -> Iterator[Job]:
    files, array, raw, beton = (scratch / name for name in ("png", "a.npy", "raw", "a.beton"))
    execute(function("tiny.pictures", files, array, TINY_PICTURES))
    execute(function("tiny.raw_records", array, raw))
    execute(peers_function("ffcv.write_pixels", array, beton))
    source = inputs.built(scratch, "records", "images", files)
    yield Job(
        [
            _loader("Loader", "tiny", source, EPOCHS, megabytes=500),
            _peer("FFCV", "ffcv.tiny", beton, EPOCHS, target=3),
            _loader("Loader, the first epoch", "tiny", source, 0),
            _loader("Loader, records of raw pixels", "tiny", raw, EPOCHS, "image"),
        ]
    )


@job(COCO, PEERS)
def augment_boxes(scratch: Path, out: Path) -> Iterator[Job]:
    coco = inputs.coco_copies(scratch, COCO_PICTURES)
    source = inputs.built(scratch, "records", "detection", coco, KEEP_PROFILE)
    yield Job(
        [
            _loader("Loader", "boxes", source, megabytes=500),
            _peer(BY_HAND, "by_hand.boxes", coco, _batches(30), target=1.5),
        ]
    )


@job(FLOWERS)
def loader_serial(scratch: Path, out: Path) -> Iterator[Job]:
    source, shards = pixels.stored(scratch), _shards(scratch, 1024)
    yield Job(
        [
            _loader("RandAugment", "serial_share", source, "randaugment", serial=0.03),
            _loader("crop and flip, 1,024 shards", "serial_share", shards, "crops", serial=0.03),
            _loader("crop, flip and a loop in Python", "serial_share", source, "python"),
        ]
    )


@job(FLOWERS)
def loader_memory(scratch: Path, out: Path) -> Iterator[Job]:
    """The long epochs read smaller pictures, which take less time and fill the same batches."""
    whole, short = pixels.stored(scratch), "100,000 at --resize 256"
    small = inputs.built(scratch, "small", "images", _photographs(scratch), "--resize", 256)
    contenders = [
        _loader("20,000 at full size", "randaugment", whole, 2, megabytes=600),
        _loader(short, "randaugment", small, 10, megabytes=600),
        _loader("a million", "randaugment", small, 100, megabytes=600, flat=1.1, versus=short),
    ]
    yield Job(contenders, repeats=1)
