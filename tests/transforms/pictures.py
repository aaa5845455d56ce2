"""Data sets of given picture files, grey or in colour."""

from dataclasses import dataclass

import recordsmith as rs
from recordsmith._engine.plan import Chunk, Plan, Split, one_file
from recordsmith._engine.recipe import Recipe
from recordsmith._sample.schema import Feature

PICTURE = "image/encoded"


def records_of(folder, files, channels=3):
    """Each record has its number as its `id`."""

    def make(slots):
        return Chunk({"id": slots.tolist(), PICTURE: [files[at] for at in slots]})

    @dataclass(frozen=True)
    class Files(Recipe):
        _name = "files"

        source: str = "files"

        def _plan(self, request):
            picture = Feature("bytes", (None, None, channels), "image")
            schema = {"id": Feature("int64"), PICTURE: picture}
            own = [one_file("files.tfrecord", range(len(files)), request.shards)]
            return Plan({"train": Split(own, make, schema, self.source, sizes=2000)})

    rs.build(Files(), folder / "records", quiet=True)
    return rs.open(folder / "records")
