"""NVIDIA's DALI, on the CPU alone."""

from pathlib import Path

from nvidia.dali import fn, pipeline_def, tfrecord

from benchmarks.contenders import CORES, start_clock
from benchmarks.contenders.data import BATCH

BATCHES = 20


def augmented(source: str, index: str) -> int:
    """It decodes only the crop, and flips within the resize."""

    @pipeline_def(batch_size=BATCH, num_threads=CORES, device_id=None, prefetch_queue_depth=2)
    def pipeline():
        records = fn.readers.tfrecord(
            path=sorted(map(str, Path(source).glob("*.tfrecord"))),
            index_path=sorted(map(str, Path(index).iterdir())),
            features={
                "image/encoded": tfrecord.FixedLenFeature((), tfrecord.string, ""),
                "image/class/label": tfrecord.FixedLenFeature([1], tfrecord.int64, -1),
            },
            random_shuffle=True,
            initial_fill=600,
        )
        crops = fn.decoders.image_random_crop(
            records["image/encoded"],
            random_area=(0.08, 1),
            random_aspect_ratio=(3 / 4, 4 / 3),
            num_attempts=10,
            use_fast_idct=True,
        )
        pictures = fn.resize_crop_mirror(crops, size=(224, 224), mirror=fn.random.coin_flip())
        return pictures, records["image/class/label"]

    pipeline().run()
    timed = pipeline()
    timed.build()
    start_clock()
    return sum(len(timed.run()[0]) for _ in range(BATCHES))
