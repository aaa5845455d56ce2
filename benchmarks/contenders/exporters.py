"""Plain loops from records to each format, over the format's own library, and their summaries.

They read with the `tfrecord` package, which checks no CRC and is quicker here than TensorFlow.
"""

import hashlib
import io
import json
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import webdataset as wds
from array_record.python.array_record_module import ArrayRecordReader, ArrayRecordWriter
from PIL import Image
from pycocotools import mask as rle
from tfrecord import example_pb2
from tfrecord.reader import tfrecord_iterator

ROW_GROUP = 100


def _files(records: str) -> Iterator[tuple[int, str]]:
    return enumerate(map(str, sorted(Path(records).glob("*.tfrecord"))))


def _examples(path: str) -> Iterator:
    return (
        example_pb2.Example.FromString(each).features.feature for each in tfrecord_iterator(path)
    )


def _picture(features) -> tuple[bytes, str, int]:
    return (
        features["image/encoded"].bytes_list.value[0],
        features["image/filename"].bytes_list.value[0].decode(),
        features["image/class/label"].int64_list.value[0],
    )


def _digest(values: Iterable[object]) -> str:
    digest = hashlib.md5()
    for value in values:
        digest.update(value if isinstance(value, bytes) else repr(value).encode())
    return digest.hexdigest()


def parquet(records: str, out: str) -> int:
    schema = pa.schema(
        {"image": pa.struct({"bytes": pa.binary(), "path": pa.string()}), "label": pa.int64()}
    )
    count, options = 0, {"compression": "none", "use_dictionary": False, "write_statistics": False}
    for number, path in _files(records):
        pictures = map(_picture, _examples(path))
        with pq.ParquetWriter(f"{out}/train-{number:05}.parquet", schema, **options) as writer:
            while group := list(islice(pictures, ROW_GROUP)):
                rows = [{"image": {"bytes": b, "path": p}, "label": n} for b, p, n in group]
                writer.write_table(pa.Table.from_pylist(rows, schema))
                count += len(rows)
    return count


def parquet_summary(out: str) -> str:
    rows = (
        row
        for path in sorted(Path(out).rglob("*.parquet"))
        for row in pq.read_table(path).to_pylist()
    )
    return _digest(v for row in rows for v in (*row["image"].values(), row["label"]))


def webdataset(records: str, out: str) -> int:
    count = 0
    for number, path in _files(records):
        with wds.TarWriter(f"{out}/train-{number:06}.tar") as writer:
            for data, name, label in map(_picture, _examples(path)):
                fields = {"image/filename": name}
                writer.write({"__key__": f"{count:09}", "jpg": data, "cls": label, "json": fields})
                count += 1
    return count


def webdataset_summary(out: str) -> str:
    samples = wds.WebDataset(list(map(str, sorted(Path(out).rglob("*.tar")))), shardshuffle=False)
    return _digest(
        v for s in samples for v in (s["jpg"], s["cls"], json.loads(s["json"])["image/filename"])
    )


def arrayrecord(records: str, out: str) -> int:
    count = 0
    for number, path in _files(records):
        writer = ArrayRecordWriter(
            f"{out}/train-{number:05}.array_record", "group_size:1,uncompressed"
        )
        for payload in tfrecord_iterator(path):
            writer.write(bytes(payload))
            count += 1
        writer.close()
    return count


def arrayrecord_summary(out: str) -> str:
    files = sorted(Path(out).glob("*.array_record"))
    return _digest(each for path in files for each in ArrayRecordReader(str(path)).read_all())


def coco(records: str, out: str) -> int:
    pictures, objects = [], []
    for folder in "train2017", "annotations":
        Path(out, folder).mkdir()
    for features in (each for _, path in _files(records) for each in _examples(path)):
        name = features["image/filename"].bytes_list.value[0].decode()
        Path(out, name).write_bytes(features["image/encoded"].bytes_list.value[0])
        width, height = (
            features[f"image/{side}"].int64_list.value[0] for side in ("width", "height")
        )
        number = int(features["image/source_id"].bytes_list.value[0])
        pictures.append({"id": number, "file_name": name, "width": width, "height": height})
        edges = [
            features[f"image/object/bbox/{e}"].float_list.value
            for e in ("xmin", "ymin", "xmax", "ymax")
        ]
        labels, masks = (
            features["image/object/class/label"].int64_list.value,
            features["image/object/mask"].bytes_list.value,
        )
        for left, top, right, bottom, label, mask in zip(*edges, labels, masks, strict=True):
            runs = rle.encode(np.asfortranarray(Image.open(io.BytesIO(mask))))
            objects.append(
                {
                    "id": len(objects) + 1,
                    "image_id": number,
                    "category_id": label,
                    "bbox": [
                        left * width,
                        top * height,
                        (right - left) * width,
                        (bottom - top) * height,
                    ],
                    "segmentation": runs | {"counts": runs["counts"].decode()},
                }
            )
    Path(out, "annotations/instances_train.json").write_text(
        json.dumps({"images": pictures, "annotations": objects})
    )
    return len(pictures)


def coco_summary(out: str) -> str:
    document = json.loads(Path(out, "annotations/instances_train.json").read_text())
    pictures = (Path(out, each["file_name"]).read_bytes() for each in document["images"])
    objects = (
        (o["image_id"], o["category_id"], o["segmentation"]["counts"])
        for o in document["annotations"]
    )
    return _digest([_digest(pictures), _digest(objects)])
