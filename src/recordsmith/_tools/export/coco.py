"""COCO's JSON for each split, with the pictures under their stored names."""

from collections.abc import Iterator
from contextlib import ExitStack
from functools import partial
from itertools import count
from typing import IO, Any

import msgspec

from recordsmith._errors import Error
from recordsmith._formats.export import Export
from recordsmith._formats.export.names import FileNames, safe_folders, stem_and_suffix
from recordsmith._formats.export.output import Output
from recordsmith._sample import keys
from recordsmith._text import some
from recordsmith._threads import ordered_map
from recordsmith._tools.export.coco_objects import Described, describe
from recordsmith._tools.export.columns import Columns, find_columns

_FOLDER = "annotations"


def write(export: Export) -> None:
    columns = find_columns(export)
    if not keys.roles(columns.schema).keys() >= set(keys.BOX):
        raise Error(
            "--format coco is for records with boxes, under keys like image/object/bbox/xmin"
        )
    _write(export, columns, export.open_output())


def _write(export: Export, columns: Columns, output: Output) -> None:
    shared = _Shared(columns)
    has_captions = keys.CAPTION in keys.roles(columns.schema)

    def write(files: dict[str, bytes]) -> None:
        for name, data in files.items():
            output.write(name, data)
        export.advance(len(files), reused=False)

    output.claim([f"{_FOLDER}/instances_{split}.json" for split in export.splits])
    with ExitStack() as stack:  # Each file lists the classes of all, so all are ended together.
        documents = {split: _Document(split, shared) for split in export.splits}
        for split, document in documents.items():
            document.open(stack, output, has_captions)
            described = ordered_map(
                partial(describe, columns=columns), export.blocks(split), export.workers
            )
            list(ordered_map(write, document.add_all(described, output), export.workers))
        for document in documents.values():
            document.end()
    output.save_note(export.note)


class _Shared:
    """What holds across the splits: the files' names, and the classes."""

    def __init__(self, columns: Columns) -> None:
        self.names = FileNames(_FOLDER)
        listed = columns.listed_classes
        if columns.label and keys.OBJECT_LABEL in keys.roles(columns.schema):
            listed = {}  # Those name the pictures' labels, and the objects have their own.
        self.classes = {n: name for n, name in listed.items() if n or name != "background"}
        self._numbers = {name: number for number, name in self.classes.items()}
        self.point_names: list[str] = []

    def file_name(self, stored: str, number: int, picture: bytes) -> str:
        folder = "" if stored else "images/"
        for part in safe_folders(stored):
            folder = self.names.folder(part, folder) + "/"
        stem, suffix = stem_and_suffix(stored or f"{number:08}", picture)
        return self.names.free(folder + stem, [suffix]) + suffix

    def category(self, label: int | None, name: str) -> int:
        """Give an object's category. Those without a label share one for each name, even "".

        The Object Detection API's own script stores only the name.
        """
        if label is None:
            if name not in self._numbers:
                self._numbers[name] = max(self.classes, default=0) + 1
            label = self._numbers[name]
        if name and self.classes.setdefault(label, name) != name:
            raise Error(f"the label {label} is both {some([self.classes[label], name])}")
        self._numbers.setdefault(self.classes.setdefault(label, str(label)), label)
        return label


class _Document:
    """One split's JSON. Its objects are written as they come, since they may not fit in memory."""

    def __init__(self, split: str, shared: _Shared) -> None:
        self._split, self._shared, self._numbers = split, shared, count(1)
        self._pictures: dict[int, msgspec.Raw] = {}
        self._highest = 0
        self._files: dict[str, IO[bytes]] = {}

    def open(self, stack: ExitStack, output: Output, has_captions: bool) -> None:
        for kind in ("instances", "captions") if has_captions else ("instances",):
            output.claim([name := f"{_FOLDER}/{kind}_{self._split}.json"])
            if not output.has(name):
                path = stack.enter_context(output.draft(name))
                self._files[kind] = stack.enter_context(path.open("wb"))

    def add_all(
        self, parts: Iterator[list[Described]], output: Output
    ) -> Iterator[dict[str, bytes]]:
        """Yield each part's picture files."""
        for part in parts:
            files = {self._add(each): each.item.picture for each in part}
            output.claim(list(files))
            yield files

    def end(self) -> None:
        shared = self._shared
        points = {"keypoints": shared.point_names, "skeleton": []} if shared.point_names else {}
        categories = [
            {"id": n, "name": name, **points} for n, name in sorted(shared.classes.items())
        ]
        for kind, file in self._files.items():
            rest: dict[str, Any] = {"info": {"split": self._split}, "licenses": []}
            rest |= {"categories": categories} if kind == "instances" else {}
            rest["images"] = list(self._pictures.values())
            file.write(b"\n]," if file.tell() else b'{"annotations":[],')
            file.write(msgspec.json.encode(rest)[1:])

    def _add(self, each: Described) -> str:
        item, shared = each.item, self._shared
        name = shared.file_name(item.name, item.number, item.picture)
        number = self._highest + 1 if each.id is None or each.id in self._pictures else each.id
        self._highest = max(self._highest, number)
        picture = {"id": number, "file_name": name, "width": each.width, "height": each.height}
        self._pictures[number] = msgspec.Raw(msgspec.json.encode(picture))
        shared.point_names = shared.point_names or each.point_names
        for (label, class_name), fields in each.objects:
            self._append(
                "instances", number, {"category_id": shared.category(label, class_name), **fields}
            )
        for caption in each.captions:
            self._append("captions", number, {"caption": caption})
        return name

    def _append(self, kind: str, picture: int, fields: dict[str, Any]) -> None:
        entry = {"id": next(self._numbers), "image_id": picture, **fields}
        if file := self._files.get(kind):
            file.write(b",\n" if file.tell() else b'{"annotations":[\n')
            file.write(msgspec.json.encode(entry))
