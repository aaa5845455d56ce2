"""Writing one file of a build, chunk after chunk, so that it can be taken up again."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from recordsmith._arrays import Data
from recordsmith._dataset import filehash, offsets
from recordsmith._dataset.filehash import FileHash
from recordsmith._dataset.schema import merge
from recordsmith._engine.plan import Chunk
from recordsmith._engine.receipt import Receipt, save_json
from recordsmith._engine.tasks import Job, Task
from recordsmith._storage import Sink
from recordsmith._tfrecord.deflate import Envelope, compress


@dataclass(frozen=True)
class Piece:
    """A chunk that is ready to be written."""

    slots: int
    chunk: Chunk
    stored: Data


class Output:
    """`make` may run on any thread and in any order; `accept` takes the pieces in order."""

    def __init__(
        self, job: Job, task: Task, resume: Receipt | None = None, shared: bool = False
    ) -> None:
        """With `shared`, another process may be writing the same file."""
        self._job, self._task = job, task
        location = task.staged if job.root.renames else task.name
        self._place = job.root / location
        self._draft = self._place.draft() if shared else self._place
        self._sink: Sink | None = None
        self._hash, self._offsets = FileHash(), offsets.Offsets(task.stride)
        self._envelope = Envelope(job.compression)
        self._state = Receipt(location)
        if resume:
            self._go_on_from(resume)
        first = int(np.searchsorted(task.bounds, task.bounds[0] + self._state.slots))
        self.chunks = range(first, len(task.bounds) - 1)
        """Those still to be written."""

    @property
    def state(self) -> Receipt:
        return self._state

    def make(self, number: int) -> Piece:
        start, stop = self._task.bounds[number : number + 2].tolist()
        chunk = self._job.makers[self._task.split](np.arange(start, stop))
        if len(chunk.starts) + len(chunk.skipped) != stop - start:
            raise AssertionError(f"slots {start} to {stop} are not all accounted for")
        return Piece(stop - start, chunk, compress(chunk.data, self._job.compression))

    def accept(self, piece: Piece) -> Callable[[], None]:
        """Counts and hashes it. The writing is returned, to run in the same order."""
        chunk, state = piece.chunk, self._state
        schema = state.schema
        if chunk.schema is not None:
            schema = merge(schema or self._job.schemas[self._task.split] or {}, chunk.schema)
        parts: list[Data] = []
        if len(chunk.starts):
            self._offsets.add(chunk.starts, state.size)
            self._envelope.add(chunk.data)
            parts = [piece.stored] if state.size else [self._envelope.header(), piece.stored]
        for data in parts:
            self._hash.update(data)
        state.skipped.extend(chunk.skipped)
        self._state = replace(
            state,
            slots=state.slots + piece.slots,
            records=state.records + len(chunk.starts),
            size=state.size + sum(map(len, parts)),
            schema=schema,
        )
        return partial(self._write, parts, state.size)

    def checkpoint(self) -> Callable[[], None]:
        """Notes the state now. The slow part is returned, to run once that much is written."""
        stored = self._offsets.to_bytes()
        receipt = replace(
            self._state,
            skipped=list(self._state.skipped),
            hash=self._hash.hexdigest(),
            chain=self._hash.chain,
            inflated=self._envelope.length,
            checksum=self._envelope.checksum,
        )

        def save() -> None:
            if self._sink and receipt.size and self._job.root.renames:
                self._sink.sync()
                (self._job.root / f"{self._task.staged}.offsets").save(stored)
                self._save(receipt)

        return save

    def finish(self) -> Receipt:
        receipt = replace(self._state, finished=True)
        if receipt.records:  # no file is ever empty
            self._hash.update(trailer := self._envelope.trailer())
            self._write([trailer], receipt.size)
            size = receipt.size + len(trailer)
            receipt = replace(receipt, size=size, hash=self._hash.hexdigest())
            assert self._sink
            self._sink.commit()
            self._sink = None
            if self._draft != self._place:
                self._draft.move(self._place)
            # A file that one read covers needs no offsets.
            if self._job.tfrecord and self._job.compression == "none" and size > 1 << 20:
                folder = self._job.root / offsets.FOLDER
                (folder / receipt.hash).save(self._offsets.to_bytes())
        self._save(receipt)
        return receipt

    def abandon(self) -> None:
        if self._sink:
            self._sink.abandon()

    def _write(self, parts: list[Data], offset: int) -> None:
        for data in parts:
            self._sink = self._sink or self._draft.create(offset, self._task.size)
            self._sink.write(data)

    def _save(self, receipt: Receipt) -> None:
        save_json(self._job.root / f"{self._task.staged}.json", receipt.to_json())

    def _go_on_from(self, receipt: Receipt) -> None:
        """Take up a checkpoint, if the file's last block is as the checkpoint left it."""
        running = FileHash(receipt.chain)
        last_block = (receipt.size - 1) // filehash.BLOCK * filehash.BLOCK
        running.update(self._place.read([(last_block, receipt.size)]))
        stored = (self._job.root / f"{self._task.staged}.offsets").load() or b""
        if (
            running.hexdigest() == receipt.hash
            and self._task.bounds[0] + receipt.slots in self._task.bounds[:-1]
            and self._offsets.restore(stored, receipt.records)
        ):
            self._hash, self._state = running, receipt
            self._envelope = Envelope(self._job.compression, receipt.inflated, receipt.checksum)
