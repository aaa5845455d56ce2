"""What `images`, `detection` and `segmentation` share: sizes, holdouts, order and file names."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, ClassVar, Literal, TypeVar, cast

import numpy as np

from recordsmith._arrays import Ints
from recordsmith._catalog.catalog import FILENAME, Catalog, Pictures
from recordsmith._catalog.doubts import Changes
from recordsmith._catalog.doubts.classes import refuse_emptied
from recordsmith._catalog.names import shown
from recordsmith._catalog.numbering import with_earlier_classes
from recordsmith._catalog.partition import Partitioner
from recordsmith._catalog.trials import Reader
from recordsmith._engine.plan import Chunk, Membership, Plan, Request, sized_shards
from recordsmith._engine.recipe import option, seed_option
from recordsmith._errors import Error, UsageError
from recordsmith._imaging import Fit, Stored, StoreOptions, parse_background, parse_size, store_any
from recordsmith._random import key, permute
from recordsmith._sample.schema import Feature, Schema
from recordsmith._text import counted
from recordsmith._tfrecord.encode import Column, Columns
from recordsmith.recipes import _general_options as syntax
from recordsmith.recipes._command import speller
from recordsmith.recipes._file_names import file_name, parse_names, refuse_equal_names
from recordsmith.recipes._pictures import Check, PictureRecipe, check_option
from recordsmith.recipes._sizes import stored_sizes
from recordsmith.recipes._source_options import parse_sources
from recordsmith.recipes._splitting import copy_search, partitioned, skipped_in, split_options
from recordsmith.recipes._tfds import TFDS_FILES
from recordsmith.recipes._update.earlier import RecordKeys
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


@dataclass(frozen=True)
class GeneralRecipe(PictureRecipe):
    """A recipe for anyone's pictures, which are stored as JPEG or PNG."""

    _many_sources = True
    _side_files = TFDS_FILES
    _default_fit: ClassVar[Fit] = "crop"

    check: Check = check_option()
    rename: Mapping[str, str] | str | Sequence[str | tuple[str, str]] = option(
        (),
        "Give a key of the records another name, such as image/encoded=image; repeatable.",
        metavar="OLD=NEW",
        parse=syntax.parse_renames,
        repeat=True,
    )
    resize: int | tuple[int, int] | str | None = option(
        None,
        "Shrink the shorter side to N, or make every picture exactly WxH.",
        metavar="N|WxH",
        parse=parse_size,
    )
    fit: Fit | None = option(
        None, "How a picture is made to fit WxH. [default: crop, or pad with annotations]"
    )
    image_format: Literal["jpeg", "png"] | None = option(None, "Store every picture so.")
    quality: int = option(95, "Of the JPEGs that are encoded.", metavar="N", between=(1, 100))
    keep_orientation: bool = option(False, "Do not turn pictures upright by their EXIF tag.")
    background: str = option(
        "auto",
        "Blend transparent pixels onto this colour, such as '#808080'. auto is white, or black "
        "under what is nearly white. none leaves them as they are.",
        metavar="auto|none|COLOUR",
        parse=parse_background,
    )
    keep_profile: bool = option(
        False, "Do not convert pictures with another colour profile to sRGB."
    )
    split_column: str | None = option(
        None,
        "A list's column of splits. [default: found by its title and values]",
        metavar="NAME|none",
        parse=str,
    )
    own_classes: bool = option(
        False,
        "Let a held-out split have classes of its own, whatever train has.",
        shapes_bytes=False,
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
    group_copies: bool = syntax.group_copies_option()
    group_from: str | None = syntax.group_from_option()
    group_column: str | None = syntax.group_column_option("A list's column")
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
        if self.fit not in (None, "crop") and not isinstance(self.resize, tuple):
            raise UsageError("--fit needs --resize WxH")

    @property
    def _fit(self) -> Fit:
        return self.fit or (self._default_fit if isinstance(self.resize, tuple) else "crop")

    def _recorded(self) -> dict[str, Any]:
        return super()._recorded() | {"fit": self._fit}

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
        spell: Callable[[Changes], str] | None = None,
    ) -> Plan:
        """Deal the pictures out into splits and files.

        `make` turns some of them into records, which `schema` describes, both before `--rename`.
        `spell` is for a copy of a recipe that has let go of its source.
        """
        syntax.check_renames(
            self._new_names, {key for each in source.splits.values() for key in schema(each)}
        )
        options, update = split_options(self), None
        pool = options.shares.names
        if request.published:
            keys = RecordKeys(self._new_names, vars(self).get("picture_column"))
            update = Update(source, request, keys, pool, self._store, self._recorded())
            source = update.source()
        search = copy_search(request, self.max_pixels)
        partitioner = Partitioner(source, search, update.earlier_parts() if update else None)
        source = partitioned(partitioner, options, request, spell or speller(self, request))
        ordered = {
            split: self._shuffled(split, pictures) if split in ("train", *pool) else pictures
            for split, pictures in source.splits.items()
        }
        splits = {}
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
                skipped_in(source, split),
            )
            planned = update.with_lighter_copies(planned, pictures) if update else planned
            stamps = partial(_stamps, pictures)
            splits[split] = replace(planned, input_stamps=stamps, groups=pictures.group_numbers)
        refuse_equal_names(splits)
        if pool and pool[0] not in splits and (unreported := source.faults.get(pool[0])):
            name, reason, _ = unreported[0]
            bad = f"{counted(len(unreported), 'bad input')} of train, such as {shown(name)}"
            if not request.skips:
                raise Error(
                    f"no part can get {bad}: {shown(reason)}. Fix or remove them, or build with "
                    "--on-error skip."
                )
            request.remark(f"Skipped {bad}; build {pool[0]} to list them")
        plan = replace(
            self._plan_of(source, splits),
            membership=self._membership(ordered, pool),
            save_findings=search.save,
            check_gaps=partial(refuse_emptied, replace(source, splits=ordered)),
        )
        return update.described(plan, source) if update else plan

    def _membership(self, splits: Mapping[str, Pictures], pool: Sequence[str]) -> Membership:
        """The splits are in the order of their records."""
        return Membership(
            unchanged=lambda name, old: name in splits and splits[name].fingerprint() == old,
            pool=pool,
            names={name: each.stored_names for name, each in splits.items()},
            key=self._new_names.get(FILENAME, FILENAME),
        )

    def _chunk(self, make: Maker, copies: Copies | None, pictures: Pictures) -> Chunk:
        chunk = make(pictures, copies.of(pictures) if copies else {})
        return replace(chunk, content=self._renamed(cast(Columns, chunk.content)))

    @cached_property
    def _storing(self) -> StoreOptions:
        assert not isinstance(self.resize, str)  # The constructor has parsed it.
        return StoreOptions(
            full_check=self.check == "full",
            resize=self.resize,
            fit=self._fit,
            image_format=self.image_format,
            quality=self.quality,
            upright=not self.keep_orientation,
            max_pixels=self.max_pixels,
            background=self.background,
            keep_profile=self.keep_profile,
        )

    def _store(
        self, data: bytes, earlier: Stored | None = None, *, checked: bool = False
    ) -> Stored:
        return store_any(data, self._storing, earlier, checked=checked)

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
        """A standard key that gets another name keeps its meaning as its role."""
        moved = {key for key, name in self._new_names.items() if key != name}
        roles = {key: key for key in moved if key.startswith("image/")}
        return self._renamed(
            {key: replace(one, role=roles.get(key)) for key, one in schema.items()}
        )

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
