"""Existing record files, rewritten."""

from collections.abc import Callable, Sequence
from dataclasses import astuple, dataclass
from functools import cache, partial
from pathlib import Path

import numpy as np

from recordsmith._arrays import Ints, Spans
from recordsmith._dataset import classes
from recordsmith._dataset.fileset import FileSet
from recordsmith._dataset.locate import Paths, locate
from recordsmith._dataset.manifest import Skipped
from recordsmith._dataset.salvage import BLOCK_BYTES, Salvage
from recordsmith._engine.plan import (
    Chunk,
    Membership,
    Plan,
    Request,
    SideFiles,
    Split,
    sized_shards,
)
from recordsmith._engine.recipe import Recipe
from recordsmith._engine.tasks import digest
from recordsmith._errors import Error, UsageError
from recordsmith._sources.label_map import write_label_map
from recordsmith._storage import LocalPath
from recordsmith._text import some
from recordsmith._tfrecord.frames import frame
from recordsmith.recipes._detection import LABEL_MAP
from recordsmith.recipes._relabel import Relabelling

_MOST_SIZES = 1 << 22
"""Beyond so many records, one mean size stands for all."""


@dataclass(frozen=True)
class Repack(Recipe):
    """The same records in new files: to reshard, to compress, or to rescue a damaged file.

    SOURCE is a data set's folder, a record file or a glob, or several of those.
    """

    _name = "repack"
    _takes = ("shards", "compression", "on_error")
    _many_sources = True

    source: Paths

    def _plan(self, request: Request) -> Plan:
        found = locate(self.source, exclude=request.root)
        found.require_records()
        paths = {file.path.parent for file in found.files}
        if request.root and request.root.resolved() in {path.resolved() for path in paths}:
            raise UsageError(f"repack cannot write into {request.root}, which holds its source")
        foreign = not (
            found.manifest or found.from_our_builds or any(f.listed for f in found.files)
        )
        if foreign and not (request.splits and len(found.splits) > 1):
            if len(found.splits) > 1:
                request.notice(f"files named {some(list(found.splits))} all become the split train")
            found = found.only("train", found.files)
        for warning in found.warnings:
            request.notice(warning)
        names = found.manifest.class_names if found.manifest else _united(found, request.notice)
        plan = cache(lambda name: _split(name, found.select(name), names, request))
        splits = {name: plan(name) for name in request.choose(found.splits)}
        inputs = [Path(path.path) for path in paths if isinstance(path, LocalPath)]

        def unchanged(name: str, old: str | None) -> bool:
            return name in found.splits and (
                plan(name).fingerprint == old or plan(name).once_had(old)
            )

        # The source's splits may have been dealt out anew since some of them were repacked.
        membership = Membership(unchanged, list(found.splits))
        return Plan(
            splits,
            () if found.unnamed else names,
            inputs,
            side_files=_side_files(found),
            membership=membership,
        )


def _side_files(found: FileSet) -> SideFiles:
    """A source's label map is made anew, since its classes may have been united with others."""
    if any(file.listed and LABEL_MAP in file.listed.manifest.extras for file in found.files):
        return {LABEL_MAP: lambda manifest: write_label_map(manifest.class_names)}
    return {}


def _united(found: FileSet, notice: Callable[[str], None]) -> list[str]:
    names = classes.unite(found.numberings.values())
    changed = [str(at) for at, own in found.numberings.items() if not classes.fits(own, names)]
    if names and found.unnamed:
        files = some([str(file.path) for file in found.unnamed], 3)
        if changed:
            raise Error(
                f"the classes of {some(changed)} would get new numbers, but nothing names those of "
                f"{files}. Repack the files that have class names on their own."
            )
        notice(
            f"nothing names the classes of {files}, so all labels are copied as they are, and the "
            "new data set has no class names"
        )
    if changed:
        notice(f"classes are united by name, so the labels of {some(changed)} get new numbers")
    return names


def _split(name: str, found: FileSet, class_names: Sequence[str], request: Request) -> Split:
    declared, schema = found.declared_schema()
    relabellings = [Relabelling.needed_for(file, class_names) for file in found.files]
    salvage = Salvage(found.files, not declared, request.progress)
    fingerprint, sizes = salvage.fingerprint, _sizes(salvage)
    return Split(
        files=[sized_shards(name, int(salvage.firsts[-1]), sizes, request.shards)],
        make=partial(_make, salvage, relabellings),
        schema=schema if declared else salvage.schema,
        fingerprint=digest(fingerprint, [each and astuple(each) for each in relabellings])
        if any(relabellings)
        else fingerprint,
        sizes=sizes,
        skipped=salvage.lost + [Skipped(*gap) for gap in found.gaps],
        once_had=lambda old: not any(relabellings) and _had_in_a_bucket(found, old),
    )


def _had_in_a_bucket(found: FileSet, fingerprint: str | None) -> bool:
    """The first release cut a source in a bucket into longer blocks, for another fingerprint."""
    if all(file.path.read_size == BLOCK_BYTES for file in found.files):
        return False
    return Salvage(found.files, infer=False, block_bytes=0).fingerprint == fingerprint


def _sizes(salvage: Salvage) -> int | Ints:
    if salvage.firsts[-1] > _MOST_SIZES:
        return int(salvage.run_bytes.sum() // salvage.firsts[-1])
    counts = np.diff(salvage.firsts)
    return np.repeat(salvage.run_bytes // counts, counts)


def _make(salvage: Salvage, relabellings: Sequence[Relabelling | None], slots: Ints) -> Chunk:
    payloads = salvage.take(slots)
    if any(relabellings):
        owners = salvage.files_of(slots)
        parts = []
        for rows in np.split(np.arange(len(slots)), np.flatnonzero(np.diff(owners)) + 1):
            change, part = relabellings[owners[rows[0]]], frame(payloads[rows]).payloads
            parts.append(change.apply(part) if change else part)
        payloads = Spans.join(parts)
    return Chunk(frame(payloads))
