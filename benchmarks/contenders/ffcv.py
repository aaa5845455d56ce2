"""FFCV's files and its loader. Neither writing nor compiling is timed."""

import os
import threading
import traceback
from collections.abc import Callable
from pathlib import Path

import numpy as np
import simplejpeg
from ffcv.fields import IntField, RGBImageField
from ffcv.fields.decoders import IntDecoder, RandomResizedCropRGBImageDecoder, SimpleRGBImageDecoder
from ffcv.fields.rgb_image import IMAGE_MODES
from ffcv.loader import Loader, OrderOption
from ffcv.transforms import RandomHorizontalFlip, RandomTranslate
from ffcv.writer import DatasetWriter

from benchmarks.contenders import CORES, data, start_clock
from benchmarks.inputs import CLASSES


class _JpegAsItIs(RGBImageField):
    """FFCV's own field would encode each picture again, and so change the work of decoding."""

    def encode(self, destination: np.ndarray, path: str, malloc: Callable) -> None:
        jpeg = Path(path).read_bytes()
        destination["mode"] = IMAGE_MODES["jpg"]
        destination["height"], destination["width"], *_ = simplejpeg.decode_jpeg_header(jpeg)
        destination["data_ptr"], storage = malloc(len(jpeg))
        storage[:] = np.frombuffer(jpeg, np.uint8)


def _write(path: str, field: RGBImageField, items: list[tuple]) -> None:
    writer = DatasetWriter(path, {"image": field, "label": IntField()}, num_workers=CORES)
    writer.from_indexed_dataset(items)


def write_photographs(source: str, path: str) -> None:
    _write(path, _JpegAsItIs(), data.photographs(source))


def write_pixels(source: str, path: str) -> None:
    items = [(pixels, n % CLASSES) for n, pixels in enumerate(np.load(source))]
    _write(path, RGBImageField("raw"), items)


def _stop(failure: threading.ExceptHookArgs) -> None:
    """After an error in its thread, the loader would wait for ever."""
    traceback.print_exception(failure.exc_value)
    os._exit(1)


def _loader(path: str, steps: list) -> Loader:
    threading.excepthook = _stop
    return Loader(
        path,
        data.BATCH,
        num_workers=CORES,
        os_cache=True,
        order=OrderOption.RANDOM,
        drop_last=False,
        pipelines={"image": steps, "label": [IntDecoder()]},
        custom_fields={"image": RGBImageField},
    )


def _epoch(loader: Loader, form: data.Form) -> int:
    return data.counted((pictures for pictures, _ in loader), form)


def crops(path: str, batches: str) -> int:
    loader = _loader(path, [RandomResizedCropRGBImageDecoder((224, 224)), RandomHorizontalFlip()])
    order = loader.next_traversal_order()
    loader.next_traversal_order = lambda: order[: data.BATCH]
    _epoch(loader, data.CROPS)
    loader.next_traversal_order = lambda: order[: int(batches) * data.BATCH]
    start_clock()
    return _epoch(loader, data.CROPS)


def tiny(path: str, epochs: str) -> int:
    loader = _loader(path, [SimpleRGBImageDecoder(), RandomHorizontalFlip(), RandomTranslate(4)])
    _epoch(loader, data.TINY)
    start_clock()
    return sum(_epoch(loader, data.TINY) for _ in range(int(epochs)))
