"""The `tfrecord` package, which cannot be imported beside TensorFlow."""

from itertools import islice
from pathlib import Path

from tfrecord.reader import tfrecord_loader
from tfrecord.writer import TFRecordWriter

from benchmarks.contenders import data, start_clock


def write(out: str) -> int:
    columns = data.small_records(100_000)
    start_clock()
    writer = TFRecordWriter(f"{out}/a.tfr")
    for number, name, box in zip(*columns.values(), strict=True):
        writer.write({"id": (number, "int"), "name": (name, "byte"), "box": (box, "float")})
    writer.close()
    return 100_000


def read(source: str) -> int:
    """It checks no CRC."""
    first = min(map(str, Path(source).glob("*.tfr*")))
    return sum(1 for _ in islice(tfrecord_loader(first, None), 200_000))
