"""Existing record files, rewritten."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from recordsmith._arrays import Ints
from recordsmith._dataset.locate import Paths, locate
from recordsmith._dataset.manifest import Skipped
from recordsmith._dataset.salvage import Salvage
from recordsmith._engine.plan import Chunk, Plan, Request, Split, sized_shards
from recordsmith._engine.recipe import Recipe
from recordsmith._errors import UsageError
from recordsmith._storage import LocalPath
from recordsmith._text import some
from recordsmith._tfrecord.frames import frame

_MOST_SIZES = 1 << 22
"""Beyond so many records, one mean size stands for all."""


@dataclass(frozen=True)
class Repack(Recipe):
    """The same records in new files: to reshard, to compress, or to rescue a damaged file.

    SOURCE is a data set's folder, a record file or a glob.
    """

    _name = "repack"
    _takes = ("shards", "compression", "on_error")
    _many_sources = True

    source: Paths

    def _plan(self, request: Request) -> Plan:
        found = locate(self.source, exclude=request.root)
        found.require_records()
        manifest, groups = found.manifest, found.splits
        paths = {file.path.parent for file in found.files}
        if request.root and request.root.resolved() in {path.resolved() for path in paths}:
            raise UsageError(f"repack cannot write into {request.root}, which holds its source")
        if not manifest:
            if len(groups) > 1:
                request.notice(f"files named {some(list(groups))} all become the split train")
            groups = {"train": found.files}
        splits = {}
        for name in request.choose(groups):
            salvage = Salvage(groups[name], infer=not manifest, progress=request.progress)
            count, sizes = int(salvage.firsts[-1]), _sizes(salvage)
            splits[name] = Split(
                files=[sized_shards(name, count, sizes, request.shards)],
                make=partial(_make, salvage),
                schema=manifest.splits[name].schema if manifest else salvage.schema,
                fingerprint=salvage.fingerprint,
                sizes=sizes,
                skipped=salvage.lost + [Skipped(*gap) for gap in found.gaps],
            )
        inputs = [Path(path.path) for path in paths if isinstance(path, LocalPath)]
        return Plan(splits, manifest.class_names if manifest else (), inputs)


def _sizes(salvage: Salvage) -> int | Ints:
    if salvage.firsts[-1] > _MOST_SIZES:
        return int(salvage.run_bytes.sum() // salvage.firsts[-1])
    counts = np.diff(salvage.firsts)
    return np.repeat(salvage.run_bytes // counts, counts)


def _make(salvage: Salvage, slots: Ints) -> Chunk:
    return Chunk(frame(salvage.take(slots)))
