"""Existing record files, rewritten."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path

import numpy as np

from recordsmith._catalog.leaks import rivals
from recordsmith._catalog.partition import SplitOptions, check_parts
from recordsmith._dataset.fileset import FileSet
from recordsmith._dataset.locate import Paths, locate
from recordsmith._engine.plan import Membership, Plan, Request, SideFiles
from recordsmith._engine.recipe import Recipe, option
from recordsmith._errors import Error, UsageError
from recordsmith._imaging import MAX_PIXELS
from recordsmith._sample import keys
from recordsmith._storage import LocalPath
from recordsmith._text import brief, printable, some
from recordsmith.recipes import _syntax as syntax
from recordsmith.recipes._options import (
    Pairs,
    group_column_option,
    group_copies_option,
    group_from_option,
    holdout_option,
    pairs_option,
)
from recordsmith.recipes._planning import check_renames
from recordsmith.recipes._repack.catalog import knows_groups
from recordsmith.recipes._repack.class_edits import MOST_CLASSES, ClassEdit, has_objects
from recordsmith.recipes._repack.dealing import settled_parts
from recordsmith.recipes._repack.edited import EditedSplit, Edits, Part
from recordsmith.recipes._repack.labels import label_keys
from recordsmith.recipes._repack.transform import Function
from recordsmith.recipes._repack.uniting import SourceSplit, united_classes
from recordsmith.recipes._steps import copy_search, options_of
from recordsmith.recipes._tfds import LABEL_MAP_FILES, TFDS_FILES


def parse_classes(value: str | Iterable[object]) -> tuple[str, ...]:
    names = [str(name).strip() for name in (value.split(",") if isinstance(value, str) else value)]
    if not all(names):
        raise ValueError(f"expected names or numbers like cat,dog, got {value!r}")
    return tuple(names)


@dataclass(frozen=True)
class Repack(Recipe):
    """Records in new files: to reshard, compress, shuffle or edit them, or to rescue damaged ones.

    SOURCE is a data set's folder, a record file or a glob, or several of those. Pictures are never
    encoded anew.

    In Python, `transform` gets each record as a dict, and returns a record, or None to leave it
    out. Nothing can tell whether a function has changed, so earlier work is kept only under the
    same `version`.
    """

    _name = "repack"
    _takes = ("shards", "compression", "on_error")
    _many_sources = True

    source: Paths
    shuffle: bool = option(False, "Shuffle each split as a whole.")
    classes: str | Sequence[str | int] = option(
        (),
        "Keep only these classes, and number them in this order.",
        metavar="A,B",
        parse=parse_classes,
    )
    relabel: Pairs = pairs_option(
        "Rename a class, or merge it into another; repeatable.", "OLD=NEW", syntax.parse_renames
    )
    rename: Pairs = pairs_option(
        "Give a key of the records another name; repeatable.", "OLD=NEW", syntax.parse_renames
    )
    holdout: Pairs = holdout_option()
    group_copies: bool = group_copies_option()
    group_from: str | None = group_from_option()
    group_column: str | None = group_column_option("A key")
    seed: int = option(
        0,
        "For the shuffle and the holdouts.",
        metavar="N",
        between=(0, 2**32 - 1),
    )
    transform: Function | None = field(default=None, kw_only=True)
    version: str | int | None = field(default=None, kw_only=True)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.transform is not None and not callable(self.transform):
            raise UsageError(f"transform: expected a function, got {brief(self.transform)}")

    def _plan(self, request: Request) -> Plan:
        found = locate(self.source, exclude=request.root)
        found.require_records()
        paths = {file.path.parent for file in found.files}
        if request.root and request.root.resolved() in {path.resolved() for path in paths}:
            raise UsageError(f"repack cannot write into {request.root}, which holds its source")
        for warning in found.warnings:
            request.notice(warning)
        if found.manifest:
            names = found.manifest.class_names
        else:
            names = united_classes(found, request, may_mend=bool(self.transform))
        plan = self._plan_splits(found, names, request)
        inputs = [Path(path.path) for path in paths if isinstance(path, LocalPath)]
        side_files = {**_side_files(found), **plan.side_files}
        return replace(plan, inputs=[*inputs, *plan.inputs], side_files=side_files)

    def _plan_splits(self, found: FileSet, names: Sequence[str], request: Request) -> Plan:
        options = options_of(self, SplitOptions)
        homes = {name: name for name in found.each()}
        check_parts(options.shares.names, list(homes))
        homes |= dict.fromkeys(options.shares.names, "train")
        chosen = request.choose(homes)

        @cache
        def source(name: str) -> EditedSplit:
            return EditedSplit(
                name, SourceSplit(found.select(name), names, request.progress), request
            )

        edits = self._edits(map(source, found.each()), () if found.unnamed else names, request)
        search = copy_search(request, MAX_PIXELS)
        # One data set of ours has had its splits settled by its own build.
        joined = not found.manifest and self.group_copies and rivals(list(found.splits))
        parts: Mapping[str, Part] = {}
        partly_grouped = len(knows_groups(found.files)) > 1
        if self.holdout or self.group_from or self.group_column or joined or partly_grouped:
            sources = {name: source(name) for name in found.each()}
            parts = settled_parts(sources, edits, options, search, self, request)

        @cache
        def part(name: str) -> Part:
            return parts.get(name) or source(name).whole(edits)

        def unchanged(name: str, old: str | None) -> bool:
            known = name in homes and old is not None
            return known and source(homes[name]).fingerprint(part(name), edits) == old

        splits = {name: source(homes[name]).split(name, part(name), edits) for name in chosen}
        used = list(map(source, dict.fromkeys(homes[name] for name in chosen)))
        objects = edits.class_names and any(has_objects(one.schema) for one in used)
        return Plan(
            splits,
            edits.class_names,
            [spool.folder for one in used for spool in one.spools],
            side_files=LABEL_MAP_FILES if objects and edits.classes else {},
            # The source's splits may have been dealt out anew since some of them were repacked.
            membership=Membership(unchanged, list(homes)),
            save_findings=search.save,
        )

    def _edits(
        self, splits: Iterable[EditedSplit], names: Sequence[str], request: Request
    ) -> Edits:
        """Settle what happens to each record. The `splits` are read only if records are changed."""
        edits = Edits(
            shuffle=self.shuffle,
            seed=self.seed,
            renames=dict(syntax.parse_renames(self.rename)),
            transform=self.transform,
            version=self.version,
            class_names=names,
        )
        if not (self.classes or self.relabel or self.rename or self.transform):
            return edits
        sources = list(splits)
        for source in sources:
            source.require_examples()
        check_renames(edits.renames, {key for one in sources for key in one.schema})
        if self.classes or self.relabel:
            change = self._class_edit(sources, names, request)
            return replace(edits, classes=change, class_names=change.names)
        if self.transform and not names:
            with suppress(Error):  # The function may be there to mend just that.
                own = _names_in_records(sources)
                highest = min(max(own, default=-1), MOST_CLASSES)
                return replace(edits, class_names=[own.get(n, "") for n in range(highest + 1)])
        return edits

    def _class_edit(
        self, sources: Sequence[EditedSplit], names: Sequence[str], request: Request
    ) -> ClassEdit:
        if any(keys.CLASS_MAP in keys.roles(one.schema) for one in sources):
            raise Error("class maps cannot be edited here; build them again, with --map")
        if not any(label_keys(one.schema) for one in sources):
            raise Error("--classes and --relabel need integer labels, and the records have none")
        old = {number: name for number, name in enumerate(names) if name}
        if not names:
            seen = (n for source in sources for n in np.unique(source.labels.values).tolist())
            try:
                old = {n: "" for n in seen if n >= 0} | _names_in_records(sources)
            except Error as error:
                raise Error(
                    f"{error}. Repack each file alone, with --classes to number it."
                ) from None
        of_objects = any(has_objects(one.schema) for one in sources)
        relabel, classes = syntax.parse_renames(self.relabel), parse_classes(self.classes)
        change = ClassEdit.plan(old, relabel, classes, of_objects=of_objects)
        if moved := [
            f"{printable(name) or 'label'} {number} is now {new}"
            for number, name in sorted(old.items())
            if (new := change.table[number]) >= 0 and new != number
        ]:
            request.remark(f"The classes get new numbers: {some(moved)}")
        return change


def _side_files(found: FileSet) -> SideFiles:
    """The source's side files are made anew, for the new files and classes."""
    had = {name for file in found.files if file.listed for name in file.listed.manifest.extras}
    return {name: make for name, make in {**TFDS_FILES, **LABEL_MAP_FILES}.items() if name in had}


def _names_in_records(sources: Sequence[EditedSplit]) -> dict[int, str]:
    named = (s for s in sources if any(keys.text_key(s.schema, k) for k in label_keys(s.schema)))
    return keys.one_name_each(pair for source in named for pair in source.labels.texts)
