"""Existing record files, rewritten."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from recordsmith._arrays import Ints
from recordsmith._dataset.locate import Paths, locate
from recordsmith._dataset.salvage import Salvage
from recordsmith._engine.plan import Chunk, Plan, Request, Skipped, Split, sized_shards
from recordsmith._engine.recipe import Recipe
from recordsmith._errors import Error, UsageError
from recordsmith._storage import LocalPath
from recordsmith._text import some
from recordsmith._tfrecord.framing import frame

_MOST_SIZES = 1 << 22
"""Beyond so many records, one mean size stands for all."""


@dataclass(frozen=True)
class Repack(Recipe):
    """The same records in new files: to reshard, to compress, or to rescue a damaged file.

    SOURCE is a data set's folder, a record file or a glob.
    """

    _name = "repack"
    _skips = True

    source: Paths

    def _plan(self, request: Request) -> Plan:
        located = locate(self.source, exclude=request.root)
        manifest, groups = located.manifest, located.splits
        if manifest and not manifest.tfrecord:
            raise Error(f"{located.shown} holds arrays, not records")
        places = {file.path.parent for file in located.files}
        if request.root and request.root.resolved() in {place.resolved() for place in places}:
            raise UsageError(f"repack cannot write into {request.root}, which holds its source")
        if not manifest:
            if len(groups) > 1:
                request.notice(f"files named {some(list(groups))} all become the split train")
            groups = {"train": located.files}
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
                skipped=salvage.lost + [Skipped(*gap) for gap in located.gaps],
            )
        inputs = [Path(place.path) for place in places if isinstance(place, LocalPath)]
        return Plan(splits, manifest.class_names if manifest else (), inputs)


def _sizes(salvage: Salvage) -> int | Ints:
    if salvage.firsts[-1] > _MOST_SIZES:
        return int(salvage.run_bytes.sum() // salvage.firsts[-1])
    counts = np.diff(salvage.firsts)
    return np.repeat(salvage.run_bytes // counts, counts)


def _make(salvage: Salvage, slots: Ints) -> Chunk:
    return Chunk.framed(frame(salvage.take(slots)))
