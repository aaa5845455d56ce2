"""A build's options, and whether it is of the same data set as the one in its output."""

import json
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import numpy as np
from zlib_ng import zlib_ng

from recordsmith._catalog import classes
from recordsmith._dataset.manifest import Manifest, SplitEntry
from recordsmith._engine.plan import Membership, Plan
from recordsmith._engine.recipe import Recipe, flag
from recordsmith._engine.transaction import Transaction
from recordsmith._errors import Error
from recordsmith._storage import StoragePath
from recordsmith._text import printable, some, typed_values
from recordsmith._tfrecord.compression import Compression
from recordsmith._version import __version__

_GONE = ""
"""Where inputs have moved if no split has their names. They may still be there under new ones."""


@dataclass(frozen=True, kw_only=True)
class BuildOptions:
    """The checked arguments of a build."""

    recipe: Recipe
    root: StoragePath
    splits: Sequence[str] | None
    shards: int | None
    workers: int
    compression: Compression
    skip: bool
    overwrite: bool
    dry_run: bool
    implied: tuple[str, ...] = ()
    """The options that the recipe has from the published data set, as `Manifest.implied` allows."""

    @property
    def update(self) -> bool | None:
        """The recipe's option `update`, or None if it has no such option."""
        return getattr(self.recipe, "update", None)

    @property
    def recorded(self) -> dict[str, Any]:
        """The options that shape the bytes, as the manifest will give them back."""
        options = self.recipe._recorded() | {"shards": self.shards}
        return dict(json.loads(json.dumps(options, sort_keys=True)))

    @property
    def flags(self) -> list[str]:
        """Spell the options that say how records are written, whatever the recipe."""
        flags = ["--shards", str(self.shards)] if self.shards else []
        flags += [] if self.compression == "none" else ["--compression", self.compression]
        return [*flags, "--on-error", "skip"] if self.skip else flags

    def at_default(self, names: Iterable[str]) -> list[str]:
        """Return those of the recipe's options with these names that the user left alone."""
        defaults = {field.name: field.default for field, _ in self.recipe._options()}
        return [
            name
            for name in names
            if name in defaults and getattr(self.recipe, name) == defaults[name]
        ]

    @property
    def settings(self) -> dict[str, Any]:
        """The values in which all splits of one data set agree."""
        return {"recipe": self.recipe._name, **self.recorded, "compression": self.compression}


def library_versions(
    codecs: Callable[[], Mapping[str, str]], *, compressed: bool
) -> dict[str, str]:
    deflate = {"zlib-ng": zlib_ng.ZLIBNG_RUNTIME_VERSION} if compressed else {}
    return {"recordsmith": __version__, **codecs(), **deflate}


def manifest_to_rerun(options: BuildOptions, old: Manifest | None) -> Manifest | None:
    """Return the published data set, if this build is a plain one of the same recipe."""
    is_plain = not (options.overwrite or options.update)
    return old if old and old.recipe == options.recipe._name and is_plain else None


def with_implied_options(options: BuildOptions, old: Manifest | None) -> BuildOptions:
    """Let a plain rerun leave a data set as it is, although some defaults are other ones now."""
    if not (old and old.implied):
        return options
    names = options.at_default(old.options.keys() & old.implied)
    values = {name: old.options[name] for name in names}
    return replace(options, recipe=replace(options.recipe, **values), implied=old.implied)


def manifest_to_update(options: BuildOptions, transaction: Transaction) -> Manifest | None:
    """Return the data set that --update starts from. With none, the build is a plain one."""
    if not (options.update and (old := transaction.manifest)):
        return None
    _require_same_options(old, options, unknown=options.at_default(options.recipe._inherits))
    return old


def _require_same_options(
    old: Manifest, options: BuildOptions, *, unknown: Sequence[str] = ()
) -> None:
    """Raise if an update has other options, but for those that are `unknown` before planning."""
    if difference := _update_difference(old, options, unknown):
        raise Error(
            f"--update needs the options that {options.root} was built with, but {difference}. "
            "Give those, or use --overwrite."
        )


def compatible_splits(
    options: BuildOptions, plan: Plan, transaction: Transaction, remark: Callable[[str], None]
) -> Mapping[str, SplitEntry]:
    """Return the published splits that this build may keep, rebuild or add others to.

    If the output holds anything else, that needs --overwrite, whose effects get a remark.
    """
    if not (old := transaction.manifest):
        difference = transaction.unfinished and _settings_difference(
            transaction.unfinished.settings, options
        )
        if difference and not options.overwrite:
            raise _refusal(options, f"the unfinished work of another build: {difference}", [])
        return {}
    if options.update:
        _require_same_options(old, options)
        _check_update(old, plan)
        return old.splits
    comparison = _Comparison(old, options, plan)
    whole = comparison.whole_difference()
    unplanned = sorted(old.splits.keys() - plan.splits.keys())
    lost = unplanned if whole else list(filter(comparison.could_overlap, unplanned))
    difference = whole or comparison.source_difference()
    if lost and not whole:
        difference = (
            f"the source is not the same as when its {some(lost)} was built, so that could share "
            "records with the new splits"
        )
    may_update = options.update is not None and not _update_difference(old, options)
    if lost and options.splits:
        ways = "--update or --overwrite" if may_update else "--overwrite"
        raise Error(
            f"{options.root} holds another data set: {difference}. Its {some(lost)} cannot stay "
            f"beside the new {some(list(plan.splits))}. Choose another folder, or build all "
            f"splits: leave out --split, and add {ways}."
        )
    if difference and not options.overwrite:
        if may_update and not lost:
            raise Error(
                f"{options.root} holds another data set: {difference}. Add --update to bring it "
                "up to date, with each picture in its split and each class under its number. Or "
                "choose another folder, or add --overwrite."
            )
        raise _refusal(options, f"another data set: {difference}", lost)
    if lost:
        remark(f"--overwrite deletes the old data set's {some(lost)}")
    if options.overwrite and old.recipe == options.recipe._name:
        for text in comparison.effects():
            remark(f"--overwrite {text}")
    return {} if whole else {name: old.splits[name] for name in old.splits.keys() - lost}


def _check_update(old: Manifest, plan: Plan) -> None:
    if conflicts := classes.conflicts(old.class_names, plan.class_names):
        label, was, now = conflicts[0]
        raise Error(
            f"--update keeps each class's number, but the source has made {label} the class "
            f"{printable(now)}, and not {printable(was)}. Put that back, or use --overwrite."
        )
    if lost := sorted(old.splits.keys() - plan.splits.keys()):
        raise Error(
            f"--update would delete the split {some(lost)}, which the source no longer has. Put "
            "its pictures back, or use --overwrite."
        )


class _Comparison:
    """A published data set beside the one that is planned."""

    def __init__(self, old: Manifest, options: BuildOptions, plan: Plan) -> None:
        self._old, self._options, self._plan = old, options, plan
        self._membership = plan.membership
        self._moves = cache(lambda split: _count_moves(options.root, old, split, plan.membership))

    def whole_difference(self) -> str | None:
        """Say why no published split could stand beside those of this build."""
        old, plan = self._old, self._plan
        if difference := _settings_difference(_settings_of(old), self._options):
            return difference
        if tuple(plan.class_names[: len(old.class_names)]) != old.class_names:
            new = some(plan.class_names) or "none"
            return f"its classes ({some(old.class_names)}) would be renumbered ({new})"
        if not self._options.splits and (others := old.splits.keys() - plan.splits.keys()):
            return f"it has the split {some(sorted(others))}, which this source lacks"
        return None

    def source_difference(self) -> str | None:
        """Say why a split that is both published and planned is not the same."""
        for name, split in self._plan.splits.items():
            if not (old := self._old.splits.get(name)):
                continue
            if split.fingerprint is None:
                return "nothing tells whether the function is the same; give the recipe a version="
            if old.fingerprint != split.fingerprint:
                made_by = printable(old.versions.get("recordsmith", __version__))
                problem = f"the source of its split {printable(name)} is not the same"
                if made_by != __version__:
                    return f"{problem}, or recordsmith {made_by} read or dealt it in another way"
                if name in self._membership.pool and self._options.update is not None:
                    return f"{problem}, or --update dealt it"
                return problem
        return None

    def has_changed(self, split: str) -> bool:
        return not self._membership.unchanged(split, self._old.splits[split].fingerprint)

    def could_overlap(self, split: str) -> bool:
        """Tell whether a published split, if it stayed, could share inputs with a planned one."""
        if not self.has_changed(split):
            return False
        dealt = self._membership.pool
        is_dealt_anew = split in dealt and not self._plan.splits.keys().isdisjoint(dealt)
        return is_dealt_anew or bool(self._moves(split))

    def effects(self) -> Iterator[str]:
        """Say what no longer holds for a model that was trained on the published data set."""
        old, new = self._old.class_names, self._plan.class_names
        if changes := [f"{n} was {a} and is now {b}" for n, a, b in classes.differences(old, new)]:
            yield f"renumbers the classes: {some(changes)}"
        if moved := [
            f"{count:,} from {split} to {to}"
            for split in filter(self.has_changed, self._old.splits)
            for to, count in self._moves(split).items()
            if to != _GONE
        ]:
            yield f"moves records between splits: {some(moved)}"
        dealt = self._old.splits.keys() & self._membership.pool
        if not self._membership.names and len(dealt) > 1 and any(map(self.has_changed, dealt)):
            yield "builds from another source, so records may have moved between splits"


def _refusal(options: BuildOptions, what: str, lost: list[str]) -> Error:
    loss = f", which also deletes its {some(lost)}" if lost else ""
    return Error(f"{options.root} holds {what}. Choose another folder, or add --overwrite{loss}.")


def _settings_of(old: Manifest) -> dict[str, Any]:
    return {"recipe": old.recipe, **old.options, "compression": old.compression}


def _update_difference(
    old: Manifest, options: BuildOptions, unknown: Sequence[str] = ()
) -> str | None:
    """Say which options keep this build from updating `old`, if any do.

    An update may take today's defaults for the options that nobody chose. It may also be given
    other groups, but a forgotten option must not dissolve the old ones.
    """
    grouping = {"group_column", "group_copies", "group_from"}
    free = {*options.at_default(old.implied), *grouping.difference(options.at_default(grouping))}
    fixed = {k: v for k, v in _settings_of(old).items() if k not in free and k not in unknown}
    return _settings_difference(fixed, options)


def _settings_difference(old: Mapping[str, Any], options: BuildOptions) -> str | None:
    if old["recipe"] != options.recipe._name:
        return f"its recipe is {printable(old['recipe'])}, not {options.recipe._name}"
    new = options.settings
    changes = [
        f"{flag(printable(name))} is {_shown(name, value)} there "
        f"and {_shown(name, new.get(name))} here"
        for name, value in old.items()
        if value != new.get(name)
    ]
    return ", ".join(changes) or None


def _shown(option: str, stored: object) -> str:
    values = typed_values(option, stored)
    return (" ".join(values) or "set") if values else "not set"


def _count_moves(root: StoragePath, old: Manifest, split: str, now: Membership) -> Counter[str]:
    """Count a published split's records whose inputs are now in each other split, or `_GONE`."""
    if not now.names:
        return Counter()
    from recordsmith._dataset.locate import listed_splits  # Few builds need a reader.
    from recordsmith._tfrecord.decode import decode

    parts = [np.empty(0, np.int64)]
    for file in listed_splits(root, old)[split]:
        with suppress(Error):  # --overwrite must also work on a damaged data set.
            for payloads in file.stream():
                if parsed := decode(payloads).get(now.key):
                    parts.append(parsed.strings.hashes())
    published = np.concatenate(parts)
    if split in now.names:
        published = published[~np.isin(published, now.names[split].hashes())]
    others = (name for name in now.names if name != split)
    counts = Counter({to: int(np.isin(published, now.names[to].hashes()).sum()) for to in others})
    counts[_GONE] = len(published) - counts.total()
    return +counts
