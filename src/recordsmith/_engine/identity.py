"""Whether a build is the same as one that came before."""

import json
from collections.abc import Mapping
from typing import Any

from zlib_ng import zlib_ng

from recordsmith._dataset.manifest import Manifest
from recordsmith._engine.plan import Plan
from recordsmith._engine.recipe import Recipe, flag
from recordsmith._text import printable, some
from recordsmith._tfrecord.deflate import Compression
from recordsmith._version import __version__


def options_of(recipe: Recipe, shards: int | None) -> dict[str, Any]:
    """Those that shape the bytes, as they are after a trip through JSON."""
    shaping = [field.name for field, details in recipe._options() if details.shapes_bytes]
    options = {name: getattr(recipe, name) for name in shaping} | {"shards": shards}
    return dict(json.loads(json.dumps(options, sort_keys=True)))


def settings(recipe: str, options: Mapping[str, Any], compression: Compression) -> dict[str, Any]:
    """The part of the identity that all splits share."""
    return {"recipe": recipe, **options, "compression": compression}


def own_versions(codecs: Mapping[str, str], compressed: bool) -> dict[str, str]:
    deflate = {"zlib-ng": zlib_ng.ZLIBNG_RUNTIME_VERSION} if compressed else {}
    return {"recordsmith": __version__, **codecs, **deflate}


def settings_difference(old: Mapping[str, Any], new: Mapping[str, Any]) -> str | None:
    if old["recipe"] != new["recipe"]:
        return f"its recipe is {printable(old['recipe'])}, not {new['recipe']}"
    changes = [
        f"{flag(name)} is {_shown(old[name])} there and {_shown(value)} here"
        for name, value in new.items()
        if old.get(name, value) != value  # an option may be newer than the data set
    ]
    return ", ".join(changes) or None


def difference(old: Manifest, new: Mapping[str, Any], plan: Plan, all_splits: bool) -> str | None:
    """Why no split of this build could stand beside those of `old`."""
    if changed := settings_difference(settings(old.recipe, old.options, old.compression), new):
        return changed
    if tuple(plan.class_names[: len(old.class_names)]) != tuple(old.class_names):
        return (
            f"its classes ({some(old.class_names)}) would be renumbered "
            f"({some(plan.class_names) or 'none'})"
        )
    if all_splits and (others := sorted(old.splits.keys() - plan.splits.keys())):
        return f"it has the split {some(others)}, which this source lacks"
    return None


def source_difference(old: Manifest, plan: Plan) -> str | None:
    """Why a split that both have is not the same."""
    for name, split in plan.splits.items():
        if name in old.splits and split.fingerprint is None:
            return "nothing tells whether the function is the same; give the recipe a version="
        if name in old.splits and split.fingerprint != old.splits[name].fingerprint:
            return f"the source of its split {printable(name)} is not the same"
    return None


def _shown(value: Any) -> str:
    return "not set" if value in (None, []) else printable(json.dumps(value, ensure_ascii=False))
