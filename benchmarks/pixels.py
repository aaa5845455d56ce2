"""The jobs that make pixels: a resized build, and decoded batches."""

from collections.abc import Iterator
from pathlib import Path

from benchmarks import inputs
from benchmarks.inputs import FLOWERS, MNIST
from benchmarks.jobs import KEEP_PROFILE, Job, build, job, peer
from benchmarks.measure import Contender, function

PHOTOGRAPHS = 10_000
UNROLLED = "tf.data, unrolled over the batch"


def stored(scratch: Path, *options: object) -> Path:
    photos = inputs.photographs(scratch, PHOTOGRAPHS)
    return inputs.built(scratch, "records", "images", photos, KEEP_PROFILE, *options)


@job(FLOWERS)
def resize_224(scratch: Path, out: Path) -> Iterator[Job]:
    photos = inputs.photographs(scratch, PHOTOGRAPHS)
    ours = ("images", photos, "-o", out, "--resize", "224x224", KEEP_PROFILE)
    yield Job(
        [
            build("recordsmith", PHOTOGRAPHS, *ours, megabytes=500),
            peer("OpenCV, pool", "opencv.resize", photos, out, target=1.4),
        ],
        function("summaries.jpeg_forms", out),
    )


@job(FLOWERS, in_two=True)
def decode_224(scratch: Path, out: Path) -> Iterator[Job]:
    source = stored(scratch, "--resize", "224x224")
    yield Job(
        [
            Contender("batches", function("loaders.photographs", source, "ordered")),
            peer("tf.data", "tfdata_pixels.photographs", source, "usual", target=1.3),
            peer(UNROLLED, "tfdata_pixels.photographs", source, "unrolled", target=1.3),
            Contender("limit: libjpeg-turbo", function("limits.decode", source), target=0.9),
            Contender("shuffled batches", function("loaders.photographs", source, "shuffled")),
        ]
    )


@job(MNIST, in_two=True)
def decode_multimnist(scratch: Path, out: Path) -> Iterator[Job]:
    source = inputs.built(scratch, "records", "multimnist", MNIST, "--split", "test")
    made = "batches, with no files"
    yield Job(
        [
            Contender("batches", function("loaders.overlays", source, "ordered")),
            peer("tf.data", "tfdata_pixels.overlays", source, "usual", target=15),
            peer(UNROLLED, "tfdata_pixels.overlays", source, "unrolled", target=15),
            Contender("shuffled batches", function("loaders.overlays", source, "shuffled")),
            Contender(made, function("loaders.made_overlays", MNIST)),
            Contender("tf.data, the same runs", (), None, 40, made, same_as="tf.data"),
            Contender("unrolled, the same runs", (), None, 40, made, same_as=UNROLLED),
        ]
    )
