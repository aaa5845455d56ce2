"""Any pictures, labelled or not."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Literal, TypeVar, cast

import numpy as np

from recordsmith._arrays import Ints
from recordsmith._dataset.schema import Feature, Schema
from recordsmith._engine.plan import Membership, Plan, Request, Split, sized_shards
from recordsmith._engine.recipe import option, seed_option
from recordsmith._errors import UsageError
from recordsmith._imaging import Fit, Stored, parse_size, store_any
from recordsmith._random import key, permute
from recordsmith._sources.pictures.collection import Pictures
from recordsmith._sources.pictures.names import suffix
from recordsmith._sources.pictures.source import with_classes
from recordsmith._sources.pictures.tables.columns import kept_column
from recordsmith._storage import PathLike
from recordsmith._storage.files import Files
from recordsmith._text import counted, printable, some
from recordsmith._tfrecord.encode import Columns
from recordsmith.recipes import _images_options as syntax
from recordsmith.recipes import _source_options as sources
from recordsmith.recipes._partition import partition, training_splits
from recordsmith.recipes._pictures import Frame, LabelledRecipe, column_option

T = TypeVar("T")
SCHEMA = {
    "image/encoded": Feature("bytes", (None, None, 3), "image"),
    "image/format": Feature("bytes"),
    "image/height": Feature("int64"),
    "image/width": Feature("int64"),
    "image/filename": Feature("bytes"),
}
LABEL_SCHEMA = {
    "image/class/label": Feature("int64", label=True),
    "image/class/text": Feature("bytes"),
}
# Rough figures for photographs. They set the number of shards and the estimate of a dry run.
RECORD_OVERHEAD = 230
JPEG_BYTES_A_PIXEL, PNG_BYTES_A_PIXEL = 0.4, 1.7
LOSSLESS = (b".png", b".bmp", b".gif", b".tif", b".tiff")


@dataclass(frozen=True)
class Images(LabelledRecipe):
    """Any pictures, labelled or not, each checked and stored as JPEG or PNG.

    SOURCE is a folder of class folders, a folder of splits (train, val, test), a .zip, .tar or
    .tar.gz of either, a list of paths and labels (CSV, TSV, JSON Lines, Parquet or .xlsx), a
    Hugging Face folder or its Parquet files, or WebDataset shards. For one source for each split,
    give train=SOURCE test=SOURCE. In Python that is a dict, and a source can be a data frame.
    """

    _name = "images"
    _many_sources = True

    source: PathLike | Frame | Mapping[str, PathLike | Frame]  # type: ignore[assignment]
    label_from: str | None = option(
        None,
        "Take each label from the path: its top folder, its whole folder, or a pattern's group.",
        metavar="top|folder|REGEX",
        parse=sources.parse_label_from,
        omit_default=True,
    )
    label_separator: str | None = option(
        None,
        "A cell holds several labels, with this between them.",
        metavar="SEP",
        parse=sources.parse_separator,
        omit_default=True,
    )
    keep_columns: Sequence[str] | Mapping[str, type | str] | str = option(
        (),
        "Further columns to store. NAME:int, NAME:float or NAME:text fixes the type, and fills "
        "empty cells.",
        metavar="A,B",
        parse=syntax.parse_columns,
    )
    class_names: PathLike | Sequence[str] | Mapping[int, str] | None = option(
        None,
        "One class a line, or a table or JSON of numbers and names; fixes the numbering.",
        metavar="FILE",
        parse=sources.parse_class_names,
        shapes_bytes=False,
    )
    rename: Mapping[str, str] | str | Sequence[str | tuple[str, str]] = option(
        (),
        "Give a key of the records another name, such as image/encoded=image; repeatable.",
        metavar="OLD=NEW",
        parse=syntax.parse_renames,
        repeat=True,
        omit_default=True,
    )
    resize: int | tuple[int, int] | str | None = option(
        None,
        "Shrink the shorter side to N, or make every picture exactly WxH.",
        metavar="N|WxH",
        parse=parse_size,
    )
    fit: Fit = option("crop", "How a picture is made to fit WxH.")
    image_format: Literal["jpeg", "png"] | None = option(None, "Store every picture so.")
    quality: int = option(95, "Of the JPEGs that are encoded.", metavar="N", between=(1, 100))
    keep_orientation: bool = option(False, "Do not turn pictures upright by their EXIF tag.")
    holdout: Mapping[str, float] | str | Sequence[str | tuple[str, float]] = option(
        (),
        "Take that share of each class out of train, such as validation=0.1.",
        metavar="NAME=SHARE",
        parse=syntax.parse_holdouts,
        repeat=True,
    )
    folds: int | None = option(
        None,
        "Turn train into class-balanced splits fold0, fold1, ...",
        metavar="N",
        between=(2, 1000),
    )
    group_column: str | None = column_option(
        "Rows of a list with one value in this column stay in one fold or holdout."
    )
    names: str | None = option(
        None,
        "File names from {split}, {shard}, {shards} and {count}, such as "
        "{split}{shard:02}-{count}.tfrec.",
        metavar="TEMPLATE",
        parse=syntax.parse_names,
    )
    seed: int = seed_option(0, "For the shuffle, the holdouts and the folds.")

    def __post_init__(self) -> None:
        object.__setattr__(self, "source", sources.parse_sources(self.source))
        super().__post_init__()
        if self.label_from and (self.label_column or self.label_separator):
            raise UsageError("--label-from takes the place of --label-column and --label-separator")
        if self.fit != "crop" and not isinstance(self.resize, tuple):
            raise UsageError("--fit needs --resize WxH")
        if self.group_column and not (self.folds or self.holdout):
            raise UsageError("--group-column needs --folds or --holdout")
        if taken := [
            n for n, _ in map(kept_column, self.keep_columns) if n in SCHEMA | LABEL_SCHEMA
        ]:
            raise UsageError(f"--keep-columns: every record has its own {some(taken)}")

    def _plan(self, request: Request) -> Plan:
        source = self._read(with_classes, request)
        self._check_renames({key for each in source.splits.values() for key in self._schema(each)})
        holdouts = syntax.parse_holdouts(self.holdout)
        source = partition(source, holdouts, self.folds, self.seed)
        assert not isinstance(self.resize, str)
        store = partial(
            store_any,
            full_check=self.check == "full",
            resize=self.resize,
            fit=self.fit,
            image_format=self.image_format,
            quality=self.quality,
            upright=not self.keep_orientation,
            max_pixels=self.max_pixels,
        )
        training, splits = training_splits(self.folds), {}
        ordered = {
            split: self._shuffled(split, pictures) if split in training else pictures
            for split, pictures in source.splits.items()
        }
        for split in request.choose(source.splits):
            pictures = ordered[split]
            sizes = self._sizes(pictures.files) + RECORD_OVERHEAD
            files = sized_shards(split, len(pictures), sizes, request.shards)
            if self.names:
                files = replace(files, name=partial(_file_name, self.names, split))
            splits[split] = self._split(
                pictures,
                partial(self._make, pictures, store),
                files,
                self._renamed(self._schema(pictures)),
                sizes,
                source.faults[split],
            )
        _refuse_equal_names(splits)
        unreported = () if training[0] in splits else source.faults.get(training[0], ())
        if unreported and (self.folds or self.holdout):
            request.notice(
                f"{counted(len(unreported), 'bad input')} of train went into no part; build "
                f"{training[0]} to list them"
            )
        pool = [*training, *(name for name, _ in holdouts)] if self.folds or holdouts else []
        # In a folder or an archive, a file's name includes its split, so it cannot move.
        movable = pool or not source.in_split_folders
        membership = Membership(
            lambda name, old: name in ordered and ordered[name].fingerprint() == old,
            pool,
            {name: each.files.names for name, each in ordered.items() if movable},
            self._new_names.get("image/filename", "image/filename"),
        )
        return replace(self._plan_of(source, splits), membership=membership)

    @property
    def _new_names(self) -> dict[str, str]:
        return dict(cast(Sequence[tuple[str, str]], self.rename))  # The constructor has parsed it.

    def _check_renames(self, keys: set[str]) -> None:
        names = self._new_names
        if unknown := sorted(names.keys() - keys):
            raise UsageError(
                f"--rename: the records have no {some(unknown)}, only {some(sorted(keys), 20)}"
            )
        name, uses = Counter(names.get(key, key) for key in keys).most_common(1)[0]
        if uses > 1:
            raise UsageError(f"--rename: two keys would be called {printable(name)}")

    def _renamed(self, values: Mapping[str, T]) -> dict[str, T]:
        names = self._new_names
        return {names.get(key, key): value for key, value in values.items()}

    def _shuffled(self, split: str, pictures: Pictures) -> Pictures:
        slots = np.arange(len(pictures))
        return pictures[permute(key(self.seed, split, "shuffle"), slots, len(slots))]

    def _schema(self, pictures: Pictures) -> Schema:
        schema = SCHEMA | (LABEL_SCHEMA if pictures.labels is not None else {})
        if pictures.label_sets is not None:
            schema |= {key: replace(one, shape=(None,)) for key, one in LABEL_SCHEMA.items()}
        if isinstance(self.resize, tuple):
            width, height = self.resize
            schema["image/encoded"] = Feature("bytes", (height, width, 3), "image")
        kept = pictures.kept.items()
        return schema | {name: Feature(each.kind, optional=each.optional) for name, each in kept}

    def _sizes(self, files: Files) -> Ints:
        """Guess each stored picture's size, without reading it."""
        if not self.resize and not self.image_format:
            return files.sizes
        lossless = np.array([suffix(name) in LOSSLESS for name in files.names.tolist()])
        density = np.where(lossless, PNG_BYTES_A_PIXEL, JPEG_BYTES_A_PIXEL)
        pixels = files.sizes / density
        if isinstance(self.resize, tuple):
            pixels[:] = self.resize[0] * self.resize[1]
        elif isinstance(self.resize, int):
            pixels = np.minimum(pixels, self.resize**2 * 4 / 3)
        if self.image_format:
            density[:] = PNG_BYTES_A_PIXEL if self.image_format == "png" else JPEG_BYTES_A_PIXEL
        return np.asarray(pixels * density, np.int64)

    def _columns(self, pictures: Pictures, stored: list[Stored]) -> Columns:
        columns: dict[str, Any] = {
            "image/encoded": [each.data for each in stored],
            "image/format": [each.format for each in stored],
            "image/height": [each.height for each in stored],
            "image/width": [each.width for each in stored],
            "image/filename": pictures.files.names,
        }
        if pictures.label_sets is not None:  # As arrays, even empty lists have their kind.
            columns["image/class/label"] = [np.array(n, np.int64) for n in pictures.label_lists()]
            columns["image/class/text"] = [np.array(n, object) for n in pictures.class_texts()]
        elif pictures.labels is not None:
            columns["image/class/label"] = pictures.labels
            columns["image/class/text"] = pictures.class_texts()
        return self._renamed(
            columns | {name: kept.values() for name, kept in pictures.kept.items()}
        )


def _file_name(template: str, split: str, shard: int, shards: int, count: int) -> str:
    return template.format(split=split, shard=shard, shards=shards, count=count)


def _refuse_equal_names(splits: Mapping[str, Split]) -> None:
    """Refuse a template that can give two files one name, whatever their counts turn out to be."""
    names = Counter(
        files.name(shard, 1, 1)
        for split in splits.values()
        for files in split.files
        for shard in range(len(files.shards))
    )
    name, uses = names.most_common(1)[0]
    if uses > 1:
        raise UsageError(
            f"--names would call {uses:,} files something like {printable(name)}. Put {{split}} "
            "and {shard} into it, with a separator between them."
        )
