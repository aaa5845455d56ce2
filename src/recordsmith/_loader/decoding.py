"""Decoded batches. One thread reads and parses ahead of the caller, and workers decode pictures.

What a batch holds is settled before any worker sees it, so it never depends on their number.
"""

from collections import deque
from collections.abc import Callable, Generator, Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import islice, repeat

from recordsmith._arrays import Spans
from recordsmith._dataset.ahead import across_forks, on_a_thread
from recordsmith._dataset.records import Records, Rows
from recordsmith._loader.annotated import FittedAnnotations
from recordsmith._loader.batches import BatchSizes, cut
from recordsmith._loader.begun import Backlog, BegunBatch, ColumnMakers, ReadyBatch, total_size
from recordsmith._loader.sampler import Sampler
from recordsmith._loader.small import decoded_if_regular, run_length
from recordsmith._sample.columns import Batch
from recordsmith._sample.schema import Schema
from recordsmith._threads import Task, Workers

_AHEAD_BYTES = 64 << 20
"""Batches are begun until those that wait for the caller take so much."""


@dataclass(frozen=True)
class Decoding:
    """One pass over some records."""

    records: Records
    sampler: Sampler
    sizes: BatchSizes
    workers: int
    ahead: bool = True
    """Otherwise the caller's own thread reads each batch when it is asked for."""
    features: Schema = field(default_factory=dict)
    """These take the place of the schema's own."""
    columns: ColumnMakers = field(default_factory=dict)
    annotations: Callable[[], FittedAnnotations] | None = None
    """This makes a batch's boxes, points and masks follow one of the `columns`."""

    def batches(self, first: int = 0) -> Iterator[Batch]:
        return across_forks(self._finished, first, lambda _: 1)

    def _finished(self, first: int) -> Iterator[Batch]:
        workers, least = Workers(self.workers), 1 / (4 + 2 * self.workers)
        begun = self._begun(first, workers)
        if self.ahead:
            begun = on_a_thread(begun, lambda batch: max(batch.bytes / _AHEAD_BYTES, least))
        try:
            for batch in begun:
                yield batch.finished()
        finally:
            workers.stop()  # This comes first, since the reading thread may be waiting for them.
            begun.close()

    def _begun(
        self, first: int, workers: Workers
    ) -> Generator[BegunBatch | ReadyBatch, None, None]:
        sampler = replace(self.sampler, skip=self.sizes.records_before(first))
        capacities, backlog = self.sizes.starting_at(first), Backlog(workers)
        batch = None
        pieces = cut(self._parts(sampler, workers), self.sizes.starting_at(first))
        for rows, content, completes in pieces:
            if not batch:
                capacity = next(capacities)
                if completes and not isinstance(content, Spans) and not self.columns:
                    yield ReadyBatch(content, total_size(content))
                    continue
                annotations = self.annotations() if self.annotations else None
                batch = BegunBatch(
                    self.records, capacity, self.features, self.columns, annotations, backlog
                )
            try:
                batch.add(rows, content)
                if completes:
                    batch.complete()
            except Exception:
                batch.wait()  # An earlier record's error comes first.
                raise
            if completes:
                yield batch
                batch = None
        if batch and not self.sizes.drop_remainder:
            batch.complete()
            yield batch

    def _parts(self, sampler: Sampler, workers: Workers) -> Iterator[tuple[Rows, Spans | Batch]]:
        """Yield payloads, or columns where the workers can make those of many batches at once."""
        records, schema = self.records, self.records.schema
        # A schema must widen in step with the batches, or they would depend on the workers.
        if records.widens_schema():
            return sampler.read(records, bulk=True)
        if make := records.maker():
            return _in_turn(
                ((rows, partial(make, rows)) for rows in sampler.rows(records)), workers
            )
        parts = sampler.read(records, bulk=True)
        if self.columns or not (length := run_length(schema, self.sizes.size)):
            return parts
        runs = (
            (rows, partial(decoded_if_regular, records.schema or {}, payloads))
            for rows, payloads, _ in cut(parts, repeat(length))
        )
        return _in_turn(runs, workers)


def _in_turn(
    jobs: Iterator[tuple[Rows, Callable[[], Spans | Batch]]], workers: Workers
) -> Iterator[tuple[Rows, Spans | Batch]]:
    """Keep every worker busy with the jobs, and yield their results, or an error, in order."""
    begun: deque[tuple[Rows, Task[Spans | Batch]]] = deque()
    most = 2
    while True:
        try:
            for rows, job in islice(jobs, max(most - len(begun), 0)):
                begun.append((rows, workers.submit(job)))
        except Exception:
            yield from ((rows, task.result()) for rows, task in begun)
            raise
        if not begun:
            return
        rows, task = begun.popleft()
        result = task.result()
        most = max(min(2 * workers.count, 2 * _AHEAD_BYTES // max(total_size(result), 1)), 2)
        yield rows, result
