"""The pairs of MultiMNIST, without the pictures."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial

import xxhash

from recordsmith import _native
from recordsmith._arrays import Ints
from recordsmith._engine.plan import Chunk, Plan, Request, Split, one_file
from recordsmith._engine.recipe import ArrayRecipe, option, seed_option
from recordsmith._errors import Error
from recordsmith._formats.digits import open_digits
from recordsmith._random import key
from recordsmith._storage import PathLike
from recordsmith.recipes._pairs import MAX_SHIFT, PER_DIGIT, TRIPLE_BYTES, ByClass, index_name


def _shifts(given: Iterable[int | str]) -> tuple[int, ...]:
    words = [str(word) for word in given] if isinstance(given, Iterable) else []
    if len(words) != 2 or not all(word.isdecimal() and int(word) <= 1000 for word in words):
        raise ValueError(f"expected two whole numbers from 0 to 1,000, got {given!r}")
    return tuple(map(int, words))


@dataclass(frozen=True)
class MultiMNISTIndex(ArrayRecipe):
    """For each digit, random partners of other classes with their shifts, as an int64 array.

    SOURCE is mnist, fashion-mnist, sample, a folder of IDX files, a Keras .npz file, or a CSV file
    of labels and pixels or a folder of those.
    """

    _name = "multimnist-index"

    source: PathLike
    per_digit: int = option(PER_DIGIT, "Partners for each digit.", metavar="N", between=(1, 10**8))
    max_shift: tuple[int, int] = option(
        (MAX_SHIFT, MAX_SHIFT), "The largest h and w.", metavar="H W", parse=_shifts, nargs=2
    )
    seed: int = seed_option(0, "Fixes the partners and the shifts.")

    def _plan(self, request: Request) -> Plan:
        source = open_digits(self.source, request.notice)
        splits = {}
        for name in request.choose(source.splits):
            labels = source.parts[name].labels
            order = ByClass.of(labels)
            if self.per_digit > (most := len(labels) - int(order.counts.max())):
                raise Error(
                    f"--per-digit {self.per_digit:,} is too many: in {name}, a digit of class "
                    f"{order.classes[order.counts.argmax()]} has only {most:,} of other classes"
                )
            splits[name] = Split(
                files=[one_file(index_name(name), range(len(labels)), None)],
                make=partial(self._make, key(self.seed, name, "index"), order),
                schema=None,
                fingerprint=xxhash.xxh3_128_hexdigest(labels.data),
                sizes=TRIPLE_BYTES * self.per_digit,
            )
        return Plan(splits, source.class_names)

    def _make(self, stream: int, order: ByClass, rows: Ints) -> Chunk:
        own = order.ranks[rows]
        starts, stops = order.starts[own], order.starts[own] + order.counts[own]
        return Chunk(
            _native.draw_pairs(
                stream, rows, starts, stops, order.rows, self.per_digit, *self.max_shift
            )
        )
