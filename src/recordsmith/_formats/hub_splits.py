"""The splits of a data set from Hugging Face's Hub, by its README or by its files' names."""

import posixpath
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from fnmatch import fnmatchcase
from typing import Any

from recordsmith._catalog.names import base, raw, text
from recordsmith._catalog.splits import is_held_out, name_splits, rank, splits_of_shards
from recordsmith._errors import Error

README = "README.md"
SHARD = re.compile(r"(.+)-(\d{5})-of-(\d{5})\b.*")
_SPLIT = re.compile(r"\w+(\.\w+)*")
"""The Hub allows these names of splits."""
_NO_NAME = {b"data", b"part", b"shard"}
_FRONT_MATTER = re.compile(rb"\s*---\s*\n(.*?)\n---", re.DOTALL)


def is_hub_shard(name: bytes) -> bool:
    return name.endswith(b".parquet") and bool(SHARD.fullmatch(text(base(name))))


def readme_of_splits(folders: Collection[str]) -> bytes:
    """Make a README that gives each folder a split. Without one, the Hub knows only three."""
    import yaml

    splits: dict[str, str] = {}
    for folder in folders:
        split = folder.replace("-", "_")
        while split == "all" or split in splits or (split != folder and split in folders):
            split += "_"
        splits[split] = folder
    files = [{"split": split, "path": f"{folder}/**"} for split, folder in splits.items()]
    matter = {"configs": [{"config_name": "default", "data_files": files}]}
    return f"---\n{yaml.safe_dump(matter, sort_keys=False)}---\n".encode()


def splits_by_name(names: Sequence[str]) -> dict[str, str | None]:
    if splits := splits_of_shards(map(raw, names)):
        return {name: splits[raw(name)] for name in names}
    # On the Hub, whatever comes before the numbers is the split.
    shards = {name: SHARD.fullmatch(posixpath.basename(name)) for name in names}
    words = {n: raw(m[1]) for n, m in shards.items() if m and _SPLIT.fullmatch(m[1])}
    splits = name_splits(set(words.values()) - _NO_NAME)
    return {name: splits.get(words.get(name, b"")) for name in names}


def read_configurations(
    readme: bytes, names: Sequence[str]
) -> tuple[dict[str, dict[str, str]], str | None]:
    """Return the splits of the files of each configuration that has some, and the default one."""
    matter = _FRONT_MATTER.match(readme.removeprefix(b"\xef\xbb\xbf"))
    if not matter or b"configs" not in matter[1]:
        return {}, None
    import yaml

    found, defaults = {}, []
    try:
        for each in yaml.safe_load(matter[1]).get("configs") or ():
            name = str(each.get("config_name", "default"))
            if splits := _configured_splits(each, names):
                found[name] = splits
                defaults += [name] if each.get("default") or name == "default" else []
    except (yaml.YAMLError, AttributeError, KeyError, RecursionError, TypeError, ValueError):
        raise Error(
            f"{README} says which files are which split, but its configs cannot be read. "
            "Mend or remove it."
        ) from None
    return found, next(iter(found if len(found) == 1 else defaults), None)


def _configured_splits(configuration: Mapping[str, Any], names: Sequence[str]) -> dict[str, str]:
    folder, given = configuration.get("data_dir") or "", configuration.get("data_files")
    if not given:
        own = splits_by_name(list(_matching("**", folder, names)))
        return {name: split or "train" for name, split in own.items()}
    if isinstance(given, Mapping):
        patterns = dict(given)
    elif isinstance(given[0], Mapping):
        patterns = {each["split"]: each["path"] for each in given}
    else:
        patterns = {"train": given}
    splits = name_splits(raw(str(split)) for split in patterns)
    by_split = {splits[raw(str(split))]: own for split, own in patterns.items()}
    found: dict[str, str] = {}
    # A file that several splits claim is never trained on.
    for split in sorted(by_split, key=lambda split: (not is_held_out(split), rank(split))):
        for name in _matching(by_split[split], folder, names):
            found.setdefault(name, split)
    return {name: found[name] for name in names if name in found}


def _matching(patterns: str | Sequence[str], folder: str, names: Sequence[str]) -> Iterator[str]:
    for pattern in [patterns] if isinstance(patterns, str) else patterns:
        glob = posixpath.normpath(posixpath.join(folder, pattern))
        for name in names:
            deep_enough = "**" in glob or glob.count("/") == name.count("/")
            if deep_enough and fnmatchcase(name, glob.replace("**/", "*")):
                yield name
