"""What `images`, `detection` and `segmentation` share: sizes, holdouts, order and file names."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Literal, TypeVar, cast

import numpy as np

from recordsmith._arrays import Ints
from recordsmith._catalog.catalog import FILENAME, Catalog, Pictures
from recordsmith._catalog.names import text
from recordsmith._dataset.schema import Feature, Schema
from recordsmith._engine.plan import Chunk, Membership, Plan, Request, sized_shards
from recordsmith._engine.recipe import option, seed_option
from recordsmith._engine.repairs import Repair, Repairs
from recordsmith._errors import UsageError
from recordsmith._imaging import Fit, Stored, parse_colour, parse_size, store_any
from recordsmith._random import key, permute
from recordsmith._sources.pictures.trials import Reader
from recordsmith._storage.files import Files
from recordsmith._text import counted
from recordsmith._tfrecord.encode import Column, Columns
from recordsmith.recipes import _general_options as syntax
from recordsmith.recipes._equal_files import with_copies_grouped
from recordsmith.recipes._file_names import file_name, parse_names, refuse_equal_names
from recordsmith.recipes._partition import part_names, partition, training_splits
from recordsmith.recipes._pictures import Check, PictureRecipe, check_option
from recordsmith.recipes._sizes import stored_sizes
from recordsmith.recipes._source_options import parse_sources
from recordsmith.recipes._tfds import TFDS_FILES
from recordsmith.recipes._update.earlier import RecordKeys
from recordsmith.recipes._update.numbering import with_earlier_classes
from recordsmith.recipes._update.update import Copied, Copies, Update

T = TypeVar("T")
Maker = Callable[[Pictures, Copied], Chunk]
SCHEMA = {
    "image/encoded": Feature("bytes", (None, None, 3), "image"),
    "image/format": Feature("bytes"),
    "image/height": Feature("int64"),
    "image/width": Feature("int64"),
    "image/filename": Feature("bytes"),
}
_RECORD_OVERHEAD = 230
"""A record has about so many bytes beside its picture."""
_IGNORED = "Pictures whose transparency is ignored (--background white blends it)"
_BLENDED = "Transparent pictures blended onto the background"


@dataclass(frozen=True)
class GeneralRecipe(PictureRecipe):
    """A recipe for anyone's pictures, which are stored as JPEG or PNG."""

    _many_sources = True
    _side_files = TFDS_FILES

    check: Check = check_option()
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
    background: str | None = option(
        None,
        "Blend pictures that have transparent pixels onto this colour, such as white or '#808080'.",
        metavar="COLOUR",
        parse=parse_colour,
        omit_default=True,
    )
    holdout: Mapping[str, float] | str | Sequence[str | tuple[str, float]] = option(
        (),
        "Take that share of each class out of train, such as validation=0.1; repeatable.",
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
    group_copies: bool = option(
        False, "Keep files with the same bytes in one holdout or fold.", omit_default=True
    )
    names: str | None = option(
        None,
        "File names from {split}, {shard}, {shards} and {count}, such as "
        "{split}{shard:02}-{count}.tfrec.",
        metavar="TEMPLATE",
        parse=parse_names,
    )
    seed: int = seed_option(0, "For the shuffle, the holdouts and the folds.")
    update: bool = option(
        False,
        "Bring OUT up to date with a changed source. Pictures keep their splits, and classes their "
        "numbers.",
        shapes_bytes=False,
    )

    def __post_init__(self) -> None:
        object.__setattr__(self, "source", parse_sources(self.source))
        super().__post_init__()
        if self.fit != "crop" and not isinstance(self.resize, tuple):
            raise UsageError("--fit needs --resize WxH")
        if self.group_copies and not (self.holdout or self.folds):
            raise UsageError("--group-copies needs --holdout or --folds")

    def _read(self, read: Reader, request: Request) -> Catalog:
        source, old = super()._read(read, request), request.published
        return self._with_earlier_classes(source, old.class_names) if old else source

    def _with_earlier_classes(self, source: Catalog, names: Sequence[str]) -> Catalog:
        return with_earlier_classes(source, names, given=bool(vars(self)["class_names"]))

    def _plan_with(
        self,
        source: Catalog,
        schema: Callable[[Pictures], Schema],
        make: Maker,
        request: Request,
    ) -> Plan:
        """Deal the pictures out into splits and files.

        `make` turns some of them into records, which `schema` describes, both before `--rename`.
        """
        syntax.check_renames(
            self._new_names, {key for each in source.splits.values() for key in schema(each)}
        )
        holdouts = syntax.parse_holdouts(self.holdout)
        pool, update = part_names(holdouts, self.folds), None
        if self.group_copies:
            source = with_copies_grouped(source, request.workers)
        if request.published:
            keys = RecordKeys(self._new_names, vars(self).get("picture_column"))
            update = Update(source, request, keys, pool, self._store)
            source = update.source()
        settled = update.settled() if update else None
        notice = None if update or self.group_copies else request.notice
        source = partition(source, holdouts, self.folds, self.seed, settled, notice)
        training, splits = training_splits(self.folds), {}
        ordered = {
            split: self._shuffled(split, pictures) if split in training else pictures
            for split, pictures in source.splits.items()
        }
        for split in request.choose(source.splits):
            pictures = ordered[split]
            sizes = self._record_sizes(pictures)
            files = sized_shards(split, len(pictures), sizes, request.shards)
            if self.names:
                files = replace(files, name=partial(file_name, self.names, split))
            copies, rows = update.copies(split, pictures) if update else (None, None)
            planned = self._split(
                replace(pictures, copied_from=rows),
                partial(self._chunk, make, copies),
                files,
                self._renamed_schema(schema(pictures)),
                sizes,
                source.faults[split],
            )
            planned = update.with_lighter_copies(planned, pictures) if update else planned
            splits[split] = replace(planned, input_stamps=partial(_stamps, pictures))
        refuse_equal_names(splits)
        unreported = () if training[0] in splits else source.faults.get(training[0], ())
        if unreported and (self.folds or self.holdout):
            request.notice(
                f"{counted(len(unreported), 'bad input')} of train went into no part; build "
                f"{training[0]} to list them"
            )
        membership = self._membership(replace(source, splits=ordered), pool)
        plan = replace(self._plan_of(source, splits), membership=membership)
        return update.described(plan) if update else plan

    def _membership(self, source: Catalog, pool: Sequence[str]) -> Membership:
        """The source's splits are in the order of their records."""
        splits = source.splits
        # In a folder or an archive, a file's name includes its split, so it cannot move.
        movable = pool or not source.in_split_folders
        return Membership(
            unchanged=lambda name, old: name in splits and splits[name].fingerprint() == old,
            pool=pool,
            names={name: each.stored_names for name, each in splits.items() if movable},
            key=self._new_names.get(FILENAME, FILENAME),
        )

    def _chunk(self, make: Maker, copies: Copies | None, pictures: Pictures) -> Chunk:
        chunk = make(pictures, copies.of(pictures) if copies else {})
        return replace(chunk, content=self._renamed(cast(Columns, chunk.content)))

    def _store(self, data: bytes, earlier: Stored | None = None) -> Stored:
        assert not isinstance(self.resize, str)
        return store_any(
            data,
            full_check=self.check == "full",
            resize=self.resize,
            fit=self.fit,
            image_format=self.image_format,
            quality=self.quality,
            upright=not self.keep_orientation,
            max_pixels=self.max_pixels,
            background=self.background,
            find_transparency=self.check == "full",
            earlier=earlier,
        )

    def _transparency(self, files: Files, stored: Sequence[Stored]) -> Repairs:
        """Count the files that have transparent pixels, given what is stored of each."""
        if not (rows := [row for row, each in enumerate(stored) if each.transparent]):
            return {}
        names = tuple(map(text, files.names[np.array(rows)].tolist()))
        return {_BLENDED if self.background else _IGNORED: Repair(len(rows), names)}

    @property
    def _size(self) -> tuple[int | None, int | None]:
        """All stored pictures have this height and width, where None stands for any."""
        return self.resize[::-1] if isinstance(self.resize, tuple) else (None, None)

    def _picture_schema(self, pictures: Pictures) -> dict[str, Feature]:
        """Describe the features that `picture_columns` gives."""
        kept = {key: Feature(one.kind, optional=one.optional) for key, one in pictures.kept.items()}
        return SCHEMA | {"image/encoded": Feature("bytes", (*self._size, 3), "image")} | kept

    @property
    def _new_names(self) -> dict[str, str]:
        return dict(cast(Sequence[tuple[str, str]], self.rename))  # The constructor has parsed it.

    def _renamed(self, values: Mapping[str, T]) -> dict[str, T]:
        names = self._new_names
        return {names.get(key, key): value for key, value in values.items()}

    def _renamed_schema(self, schema: Schema) -> Schema:
        return self._renamed(schema)

    def _shuffled(self, split: str, pictures: Pictures) -> Pictures:
        slots = np.arange(len(pictures))
        return pictures[permute(key(self.seed, split, "shuffle"), slots, len(slots))]

    def _record_sizes(self, pictures: Pictures) -> Ints:
        return stored_sizes(pictures.files, self.resize, self.image_format) + _RECORD_OVERHEAD


def picture_columns(pictures: Pictures, stored: Sequence[Stored]) -> dict[str, Column]:
    return {
        "image/encoded": [each.data for each in stored],
        "image/format": [each.format for each in stored],
        "image/height": [each.height for each in stored],
        "image/width": [each.width for each in stored],
        "image/filename": pictures.files.names,
        **{name: kept.values() for name, kept in pictures.kept.items()},
    }


def _stamps(pictures: Pictures) -> Ints:
    return np.concatenate([pictures.file_stamps(), pictures.annotation_stamps()])
