"""The one vocabulary of splits, for folders, cells, lists and the names of record files.

Only a name that plainly means the training data becomes `train`. Any other keeps a split of its
own, and two names never share one.
"""

import re
from collections import Counter
from collections.abc import Iterable
from enum import IntEnum


class Purpose(IntEnum):
    """What a split is for. Splits are listed in this order."""

    TRAINING = 0
    VALIDATION = 1
    TEST = 2
    EXTRA = 3
    """Pictures that are neither the training set nor held out, such as unlabelled ones."""


SPLIT_NAME = re.compile(rb"[a-z0-9][a-z0-9_-]{0,63}")
"""Any split's name has this form, since it becomes part of a file's name."""
UNLISTED = "unlisted"
"""Pictures that none of a source's lists mentions go into this split."""

_WORDS = {
    **dict.fromkeys(["train", "training", "trainval"], Purpose.TRAINING),
    **dict.fromkeys(
        ["val", "valid", "validation", "dev", "eval", "evaluation"], Purpose.VALIDATION
    ),
    **dict.fromkeys(["test", "testing", "holdout", "heldout", "ood"], Purpose.TEST),
}
_EXTRAS = ("extra", "unlabeled", "unlabelled", UNLISTED)
_SPELLINGS = {"training": "train", "trainval": "train", "testing": "test"}
_WORD = "|".join(sorted(_WORDS, key=len, reverse=True))
_FILLER = r"images?|imgs?|sets?|data(?:set)?|split"
_WHOLE_NAME = re.compile(rf"(?:\w+[-_ ])?({_WORD})(?:[-_ ]?(?:{_FILLER}|\d+))?".encode())
_IN_A_NAME = re.compile(rf"(?<![a-z])({_WORD})(?:{_FILLER})?(?![a-z])".encode())
_NEXT_WORD = re.compile(rb"(?<=[a-z])(?=[A-Z])")
_FOLD = re.compile(r"fold[-_]?\d+")


def is_split_word(name: bytes) -> bool:
    """Tell whether a name is one of the vocabulary's words, in any case, and nothing more."""
    return name.lower().decode(errors="replace") in _WORDS


def split_named(name: bytes) -> str | None:
    """Return the split that a whole name plainly stands for, such as `train` for `Training_set`."""
    match = _WHOLE_NAME.fullmatch(name.lower())
    return _spelled(match[1]) if match else None


def split_in(path: bytes) -> str | None:
    """Return the last word for a split in a path, such as `val` in `shards/cats-val-003.tar`."""
    words: list[bytes] = _IN_A_NAME.findall(_NEXT_WORD.sub(b"_", path).lower())
    return _spelled(words[-1]) if words else None


def name_splits(names: Iterable[bytes]) -> dict[bytes, str]:
    """Give a split to each of some names that are known to stand for splits.

    `Training_set` is `train`, `test_a` stays `test_a`, and `ood.sketch` is `ood_sketch`. Names that
    would share a split, such as `val2014` and `val2017`, keep their own spelling.
    """
    plain = {name: split_named(name) or own_name(name) for name in sorted(set(names))}
    uses = Counter(plain.values())
    splits: dict[bytes, str] = {}
    for name in sorted(plain, key=lambda name: name != plain[name].encode()):
        split = own = plain[name] if uses[plain[name]] == 1 else own_name(name)
        number = 1
        while split in splits.values():
            split = f"{own[:58]}_{(number := number + 1)}"
        splits[name] = split
    return {name: splits[name] for name in sorted(splits, key=lambda name: rank(splits[name]))}


def own_name(name: bytes) -> str:
    """Spell any name as a `SPLIT_NAME`."""
    return re.sub(rb"[^a-z0-9_-]+", b"_", name.lower()).strip(b"_-")[:64].decode() or "split"


def purpose_of(split: str) -> Purpose:
    """A split whose name says nothing counts as a test set, so that no copy of it is trained on."""
    if word := split_in(split.encode()):
        return _WORDS[word]
    if is_fold(split):
        return Purpose.TRAINING
    return Purpose.EXTRA if split in _EXTRAS else Purpose.TEST


def is_fold(split: str) -> bool:
    return bool(_FOLD.fullmatch(split))


def is_held_out(split: str) -> bool:
    return purpose_of(split) in (Purpose.VALIDATION, Purpose.TEST)


def rank(split: str) -> tuple[Purpose, str]:
    """Sort splits by this key: `train` first, then those for validation, then those for testing."""
    return purpose_of(split), "" if split == "train" else split


def train_and_others(names: Iterable[bytes]) -> bool:
    """Tell whether these name train and another split. `train` alone may be a class of vehicle."""
    splits = set(map(split_named, names)) - {None}
    return "train" in splits and len(splits) > 1


def _spelled(word: bytes) -> str:
    return _SPELLINGS.get(word.decode(), word.decode())
