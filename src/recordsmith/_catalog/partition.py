"""From a source's own splits to those of the data set, with no group or copy on two sides."""

from collections.abc import Callable, Mapping, Sequence
from copy import copy
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from recordsmith._arrays import Ints, Spans
from recordsmith._catalog import groups
from recordsmith._catalog.catalog import Catalog, Fault, Pictures
from recordsmith._catalog.clips import clip_marks
from recordsmith._catalog.copies import CopySearch, Likeness
from recordsmith._catalog.deal import FREE, Holdouts, Shares, deal
from recordsmith._catalog.doubts import Doubt
from recordsmith._catalog.doubts.dealing import doubt_shares, doubt_torn_groups
from recordsmith._catalog.leaks import (
    first_cut_group,
    first_cut_photographs,
    rivals,
    without_shared_pictures,
)
from recordsmith._catalog.names import shown, text
from recordsmith._catalog.splits import Purpose, is_held_out, purpose_of
from recordsmith._errors import Error
from recordsmith._imaging.sketches import are_drawn
from recordsmith._text import counted, some

NONE = "none"


@dataclass(frozen=True, kw_only=True)
class SplitOptions:
    """A recipe's options of the same names."""

    holdout: Holdouts = ()
    folds: int | None = None
    seed: int = 0
    group_copies: bool = True
    group_from: str | None = None
    group_column: str | None = None

    @property
    def shares(self) -> Shares:
        return Shares(self.holdout, self.folds)

    @property
    def takes_stored_groups(self) -> bool:
        return NONE not in (self.group_from, self.group_column)


@dataclass(frozen=True)
class EarlierParts:
    """For an update: the part in which each row of the source's `train` was, or `FREE`."""

    published: Ints
    """The data set has a record of the row there now."""
    former: Ints
    """The row has no record now, but once belonged there."""


class Partitioner:
    """Settles one source's splits under any options, and looks at its pictures at most once."""

    def __init__(self, source: Catalog, search: CopySearch, earlier: EarlierParts | None) -> None:
        self._source, self._search, self._earlier = source, search, earlier

    def afresh(self) -> "Partitioner":
        """Return a partitioner that pays no heed to an earlier build."""
        other = copy(self)
        other._earlier = None
        return other

    def partition(self, options: SplitOptions, remark: Callable[[str], None]) -> Catalog:
        """Return the final splits, each in the source's order and with its `group_numbers`."""
        source, parts = self._source, options.shares.names
        check_parts(parts, list(source.splits))
        pairs = rivals(list(source.splits))
        compared = options.group_copies and bool(parts or pairs)
        kept = {split: np.arange(len(pictures)) for split, pictures in source.splits.items()}
        if compared:
            source, kept = without_shared_pictures(self._checked_source(), self._copy_marks, pairs)
        seeks_clips = compared and options.group_from is None and not _by_column(source, options)
        names = _group_names(source, options, remark)
        named = {s: _signs_by_name(each, names[s], options) for s, each in source.splits.items()}
        splits: dict[str, Pictures] = {}
        marks: dict[str, list[Ints]] = {}
        for split, pictures in source.splits.items():
            dealt = bool(parts) and split == "train"
            signs = {sign: [own] for sign, own in named[split].items()}
            if compared:
                signs["copies"] = [own[kept[split]] for own in self._copy_marks[split]]
            elif dealt:
                signs["shared files"] = [groups.places_of(f) for f in pictures.picture_files()]
            if dealt and seeks_clips:
                seen, classes = self._likeness[split][0][kept[split]], pictures.class_ranks()
                signs["clips"] = [
                    clip_marks(pictures.stored_names, classes, seen.sketches, seen.originals)
                ]
            leaders = groups.group_leaders(len(pictures), signs.values())
            numbers = groups.stored_numbers(pictures, leaders, list(named[split].values()))
            pictures = replace(pictures, group_numbers=numbers)
            members = {split: np.arange(len(pictures))}
            if dealt:
                trained = _trained_elsewhere(named, len(pictures), options)
                members = self._deal_train(
                    pictures, kept[split], leaders, signs, trained, options, remark
                )
            for name, rows in members.items():
                splits[name] = pictures[rows] if dealt else pictures
                marks[name] = [own[rows] for own in signs.get("copies", ())]
        final = replace(
            source,
            splits={name: splits[name] for name in [*parts, *splits]},
            faults=_under_first_part(source.faults, parts),
            left_out=_under_first_part(source.left_out, parts),
        )
        if compared:
            # A split such as train_extra is trained on beside each part.
            beside = [name for name in splits if name not in parts and not is_held_out(name)]
            pairs = [(name, part) for name in beside for part in parts if part != "train"]
            final, _ = without_shared_pictures(final, marks, pairs)
        for split, lost in final.left_out.items():
            if lost:
                remark(
                    f"Left {counted(len(lost), 'picture')} out of {split} that a held-out split "
                    "has too, listed in skipped.csv"
                )
        return final

    def _deal_train(
        self,
        train: Pictures,
        rows: Ints,
        leaders: Ints,
        signs: Mapping[str, Sequence[Ints]],
        for_training: np.ndarray,
        options: SplitOptions,
        remark: Callable[[str], None],
    ) -> dict[str, Ints]:
        """Deal the pictures, which are those `rows` of the source's `train`, to the parts."""
        shares, settled = options.shares, np.full(len(train), FREE)
        settled[leaders[for_training]] = 0
        sizes = np.bincount(leaders)
        causes = " and ".join(name for name, columns in signs.items() if _joins_rows(columns))
        if self._earlier:
            doubt_torn_groups(train, leaders, self._earlier.published[rows], shares, causes)
            for earlier in self._earlier.former[rows], self._earlier.published[rows]:
                settled[leaders[earlier != FREE]] = earlier[earlier != FREE]
        parts = deal(train, leaders, shares, options.seed, settled[leaders])
        doubt_shares(train, leaders, parts, shares, causes, updated=bool(self._earlier))
        if causes:
            grouped = counted(int(sizes[sizes > 1].sum()), "picture")
            remark(
                f"Kept {grouped} together in {counted(int((sizes > 1).sum()), 'group')}: {causes}"
            )
        trained = set(train[np.flatnonzero(parts < len(shares.training))].present())
        if untrained := [text(name) for name in train.present() if name not in trained]:
            remark(f"Classes too small for both sides, which are only held out: {some(untrained)}")
        return {name: np.flatnonzero(parts == at) for at, name in enumerate(shares.names)}

    def _checked_source(self) -> Catalog:
        splits = {
            split: replace(pictures, checked=self._likeness[split][0].checked)
            for split, pictures in self._source.splits.items()
        }
        return replace(self._source, splits=splits)

    @cached_property
    def _likeness(self) -> dict[str, list[Likeness]]:
        """Describe the first pictures of each split, and any second ones."""
        tables = {split: each.picture_files() for split, each in self._source.splits.items()}
        found = iter(self._search.run([files for own in tables.values() for files in own]))
        return {split: [next(found) for _ in own] for split, own in tables.items()}

    @cached_property
    def _copy_marks(self) -> dict[str, list[Ints]]:
        """Give copies one mark, in a column for each picture of a row.

        Masks are often equal by chance, so those that are second pictures go by their files.
        """
        marks = {}
        for split, (first, *second) in self._likeness.items():
            marks[split] = [first.originals]
            if second and (files := self._source.splits[split].partners):
                drawn, places = are_drawn(second[0].sketches), groups.places_of(files)
                marks[split].append(np.where(drawn, places, second[0].originals))
        return marks


def check_parts(parts: Sequence[str], own: Sequence[str]) -> None:
    """Raise unless a source with its `own` splits can be dealt into these parts."""
    if parts and "train" not in own:
        raise Error(
            f"--holdout and --folds divide the split train, but the source has only {some(own)}"
        )
    if taken := [name for name in parts if name in own and name != "train"]:
        raise Error(f"the source already has a split {some(taken)}. Choose another name.")


def _by_column(source: Catalog, options: SplitOptions) -> bool:
    return options.group_column != NONE and any(
        p.groups is not None for p in source.splits.values()
    )


def _group_names(
    source: Catalog, options: SplitOptions, remark: Callable[[str], None]
) -> dict[str, dict[str, Spans]]:
    """Name each row's group by each sign that has names. Raise if a source's splits cut one."""
    splits, rule = source.splits, options.group_from
    signs: dict[str, dict[str, Spans]] = {}
    if by_column := _by_column(source, options):
        title = f"the column {shown(source.group_column or options.group_column)}"
        signs[title] = {s: each.groups for s, each in splits.items() if each.groups is not None}
        if (cut := first_cut_group(signs[title])) and options.group_column:
            raise _cut_doubt(f"{cut}, by {title}", "group_column")
        if cut:
            remark(f"The source's own splits are kept, although {cut}, by {title}")
    if rule is None and (cut := first_cut_photographs(splits)):
        raise _cut_doubt(cut, "group_from")
    seen = source.subfolders_seen and options.takes_stored_groups
    if rule is None and not by_column and not seen:
        signs["subfolders"] = {s: groups.names_by_subfolder(each) for s, each in splits.items()}
    elif rule and rule != NONE:
        signs["--group-from"] = names = {
            split: groups.names_by_folder(each)
            if rule == "folder"
            else groups.names_by_pattern(each, rule)
            for split, each in splits.items()
        }
        if not any(each.lengths.any() for each in names.values()):
            (first,) = next(iter(splits.values())).stored_names[:1].tolist()
            raise Error(f"--group-from '{shown(rule)}' finds no group in paths like {shown(first)}")
        if cut := first_cut_group(names):
            raise _cut_doubt(f"{cut}, by --group-from", "group_from")
    return {s: {sign: own[s] for sign, own in signs.items() if s in own} for s in splits}


def _trained_elsewhere(
    named: Mapping[str, Mapping[str, Ints]], count: int, options: SplitOptions
) -> np.ndarray:
    """Mark the rows of `train` whose group is also in a split such as `train_extra`."""
    shared = np.zeros(count, bool)
    for split in (s for s in named if s != "train" and purpose_of(s) == Purpose.TRAINING):
        for sign in (sign for sign in named["train"] if sign in named[split]):
            own = named["train"][sign]
            shared |= np.isin(own, named[split][sign]) & (own != 0)
            if options.folds and shared.any():
                raise Doubt(
                    f"train and {split} share groups, by {sign}, so no fold of train alone would "
                    "be new to a model. Make one split of the two",
                    "If those pictures have nothing to do with each other",
                    {"group_column": NONE, "group_from": NONE},
                )
    return shared


def _cut_doubt(cut: str, option: str) -> Doubt:
    problem = f"the source's own splits leak: {cut}. Move each group into one split"
    return Doubt(problem, "To take the splits as they are", {option: NONE})


def _signs_by_name(
    pictures: Pictures, names: Mapping[str, Spans], options: SplitOptions
) -> dict[str, Ints]:
    """Return the signs whose marks are hashes of names, and so hold in other data sets too.

    Those that name the widest groups come first.
    """
    signs = {sign: groups.text_marks(own) for sign, own in names.items()}
    if pictures.group_numbers is not None and options.takes_stored_groups:
        signs["the source's groups"] = pictures.group_numbers
    if options.group_from != NONE:
        signs["Roboflow's copies"] = groups.roboflow_marks(pictures)
        signs["tiles of one picture"] = groups.tile_marks(pictures)
    return signs


def _joins_rows(columns: Sequence[Ints]) -> bool:
    count = len(columns[0])
    return bool((groups.group_leaders(count, [columns]) != np.arange(count)).any())


def _under_first_part(
    by_split: Mapping[str, Sequence[Fault]], parts: Sequence[str]
) -> dict[str, Sequence[Fault]]:
    """Give what `train` could not take to the first of its parts."""
    return {parts[0] if parts and name == "train" else name: own for name, own in by_split.items()}
