"""One numbering for the classes of several data sets."""

from collections.abc import Iterable, Sequence


def unite(numberings: Iterable[Sequence[str]]) -> list[str]:
    """List every class once. The first numbering is kept, and new classes follow it."""
    united: list[str] = []
    for names in numberings:
        if fits(names, united):
            united += names[len(united) :]
        else:
            known = set(united)
            united += [name for name in names if name not in known]
    return united


def fits(a: Sequence[str], b: Sequence[str]) -> bool:
    """Tell whether two numberings agree, as far as both reach."""
    return all(one == other for one, other in zip(a, b, strict=False))


def conflicts(old: Sequence[str], new: Sequence[str]) -> list[tuple[int, str, str]]:
    """List the differences, but for those in which one side has a gap."""
    return [each for each in differences(old, new) if each[1] and each[2]]


def differences(old: Sequence[str], new: Sequence[str]) -> list[tuple[int, str, str]]:
    """List each label that stands for two classes, with both names."""
    return [(label, a, b) for label, (a, b) in enumerate(zip(old, new, strict=False)) if a != b]
