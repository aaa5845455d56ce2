"""Trying advice out, so that every command that is printed works."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace

from recordsmith._errors import Error
from recordsmith._sources.pictures.collection import Collection
from recordsmith._sources.pictures.context import Advice, Changes, Context, NamedColumns

Reader = Callable[[Context], Collection]
_MOST_STEPS = 3
_MOST_BAD = 0.1


def read_with_advice(read: Reader, context: Context, spell: Callable[[Changes], str]) -> Collection:
    """Read a source. `spell` gives the sentence's end for some changes, with their command."""
    hints: list[Advice] = []
    try:
        source = read(replace(context, hint=hints.append))
    except Advice as advice:
        changes = _best(advice, read, context)
        remedy = f" {advice.purpose}, {spell(changes)}" if changes else ""
        raise Error(f"{advice.problem}.{remedy}") from None
    # Each split may give the same advice.
    for hint in {ascii(hint.alternatives or hint.problem): hint for hint in hints}.values():
        changes = _best(hint, read, context)
        context.notice(hint.problem + (f". {hint.purpose}, {spell(changes)}" if changes else ""))
    return source


def _best(advice: Advice, read: Reader, context: Context) -> Changes | None:
    """Return the first changes that leave no bad input, or else the first that leave few."""
    second_best = None
    for changes, source in _trials(advice, {}, read, context, _MOST_STEPS):
        splits = source.splits.values()
        if "source" in changes and all(split.labels is None for split in splits):
            continue
        if not (bad := sum(map(len, source.faults.values()))):
            return changes
        if bad <= max(_MOST_BAD * sum(map(len, splits)), 1):
            second_best = second_best or changes
    return second_best


def _trials(
    advice: Advice, earlier: Changes, read: Reader, context: Context, steps: int
) -> Iterator[tuple[Changes, Collection]]:
    """Yield each alternative that can be read, following any advice that it meets in turn."""
    for alternative in advice.alternatives if steps else ():
        changes = {**earlier, **alternative}
        quiet = replace(
            context,
            options=replace(context.options, **changes),
            notice=lambda _: None,
            progress=lambda _: None,
            trial=True,
            columns=NamedColumns(),
        )
        with suppress(Error):
            try:
                yield changes, read(quiet)
            except Advice as further:
                yield from _trials(further, changes, read, context, steps - 1)
