"""Which of a Hub data set's Parquet files are read, and into which splits."""

import posixpath
import re
from collections.abc import Mapping, Sequence

from recordsmith._catalog.context import Context
from recordsmith._catalog.doubts import Changes, Doubt, doubt_of
from recordsmith._catalog.names import base, raw, shown, text
from recordsmith._catalog.splits import (
    own_name,
    split_in,
    split_named,
)
from recordsmith._catalog.trees.selection import literal
from recordsmith._errors import os_errors
from recordsmith._formats.hub_splits import README, SHARD, read_configurations, splits_by_name
from recordsmith._storage.remote import SourcePath
from recordsmith._text import counted, some

_MOST_OFFERED = 4


def choose_files(
    files: Mapping[str, SourcePath], exported: Mapping[str, str], context: Context
) -> dict[str, str | None]:
    """Give each file that is to be read its split, or None if nothing names one.

    `exported` has the split for each word that an export began its files' names with.
    """
    name, top = next(iter(files.items()))
    for _ in name.split("/"):
        top = top.parent
    readme = b""
    if (top / README).is_file() and not context.paths_only:
        with os_errors(f"read {shown(top / README)}"), (top / README).open("rb") as file:
            readme = file.read()
    configurations, default = read_configurations(readme, list(files))
    if not configurations:
        _refuse_several_sets(list(files), context)
        words = {n: m[1] for n in files if (m := SHARD.fullmatch(posixpath.basename(n)))}
        known = {n: own_name(raw(exported[word])) for n, word in words.items() if word in exported}
        return splits_by_name(list(files)) | known
    if context.options.include or len(files) == 1:
        listed = {name: own for each in configurations.values() for name, own in each.items()}
        whole = (each for each in configurations.values() if each.keys() == files.keys())
        return splits_by_name(list(files)) | next(whole, listed)
    if default is None:
        raise _several(
            f"README.md lists the configurations {some(list(configurations))}",
            {name: _only(list(each)) for name, each in configurations.items()},
        )
    chosen = configurations[default]
    if others := [name for name in files if name not in chosen]:
        context.remark(f"Read the files that README.md names for the data set, not {some(others)}")
    return dict(chosen)


def refuse_gaps(files: Mapping[str, SourcePath], context: Context) -> None:
    """Raise if a series of numbered files is incomplete, or lies beside an older one."""
    named = {glob.removeprefix("./").lstrip("/") for glob in context.options.include}
    if all(named & {literal(raw(name)), literal(base(raw(name)))} for name in files):
        return
    series: dict[str, dict[str, re.Match[str]]] = {}
    for name in files:
        if shard := SHARD.fullmatch(posixpath.basename(name)):
            series.setdefault(posixpath.join(posixpath.dirname(name), shard[1]), {})[name] = shard
    for prefix, shards in series.items():
        by_total: dict[int, dict[int, str]] = {}
        for name, shard in shards.items():
            by_total.setdefault(int(shard[3]), {})[int(shard[2])] = name
        if len(by_total) > 1 or sum(map(len, by_total.values())) < len(shards):
            readings = {
                f"To read that of {shown(own[min(own)])}": context.excluding(
                    *("/" + literal(raw(name)) for name in sorted(shards.keys() - {*own.values()}))
                )
                for own in by_total.values()
            }
            problem = f"the files {shown(prefix)}-* are of several series. Remove the older ones"
            raise doubt_of(problem, readings)
        name, shard = next(iter(shards.items()))
        # What --include or --exclude leaves out is not missing.
        there = files[name].parent.glob(f"{literal(raw(shard[1]))}-?????-of-{shard[3]}*.parquet")
        if (held := sum(1 for _ in there)) < int(shard[3]):
            raise Doubt(
                f"of the {counted(int(shard[3]), 'file')} {shown(prefix)}-*, only {held:,} "
                f"{'is' if held == 1 else 'are'} there. Download the others",
                "To read only those that are there",
                _only(list(files)),
            )


def _only(names: Sequence[str]) -> Changes:
    return {"include": [literal(raw(name)) for name in names]}


def _several(problem: str, choices: Mapping[str, Changes]) -> Doubt:
    readings = {f"To read {shown(name)}": choices[name] for name in list(choices)[:_MOST_OFFERED]}
    return doubt_of(f"{problem}. Choose with --include; '*' takes them all", readings)


def _refuse_several_sets(names: Sequence[str], context: Context) -> None:
    """A Hub data set may have several configurations, often of the same pictures."""
    sets: dict[str, list[str]] = {}
    for name in names:
        sets.setdefault(_configuration(name), []).append(name)
    if len(sets) < 2 or context.options.include:
        return
    first, second, *_ = (own[0] for own in sets.values())
    raise _several(
        f"{shown(first)} and {shown(second)} seem to be of different data sets",
        {
            folder or own[0]: {"include": [literal(raw(folder)) + "/*"]}
            if folder
            else context.excluding(*(literal(raw(other)) for other in sorted(sets) if other))
            for folder, own in sets.items()
        },
    )


def _configuration(name: str) -> str:
    *folders, file = map(raw, name.split("/"))
    names_split = split_named if split_in(file) else split_in
    return "/".join(text(folder) for folder in folders if not names_split(folder))
