"""A manifest's options as the user would type them."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from recordsmith import recipes
from recordsmith._dataset.manifest import Manifest
from recordsmith._engine.recipe import flag
from recordsmith._errors import Error
from recordsmith._text import typed_values


def typed_flags(manifest: Manifest) -> Iterator[str]:
    """Leave out what nobody chose, and the class names, which have a table of their own."""
    defaults = _defaults(manifest)
    for name, value in manifest.options.items():
        default = defaults.get(name)
        if name in manifest.implied or value in (default, list(manifest.class_names)):
            continue
        if value is False and default:
            yield flag(f"no_{name}")
        elif typed_values(name, value) != typed_values(name, _as_stored(default)):
            yield from (f"{flag(name)} {typed}".rstrip() for typed in typed_values(name, value))


def _defaults(manifest: Manifest) -> dict[str, Any]:
    names = {name.lower(): name for name in recipes.__all__}
    if not (name := names.get(manifest.recipe.replace("-", ""))):
        return {}
    recipe = getattr(recipes, name)
    if recipe is recipes.Custom:
        return {}
    # The manifest has the values that took effect, and that of `fit` depends on `resize`.
    resize = manifest.options.get("resize")
    sized = (
        {"resize": tuple(resize)} if isinstance(resize, list) and "fit" in manifest.options else {}
    )
    with suppress(Error):
        return {**recipe("source", **sized)._recorded(), **dict.fromkeys(sized)}
    return {}


def _as_stored(value: object) -> object:
    return list(value) if isinstance(value, tuple) else value
