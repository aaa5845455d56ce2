"""How every command prints its result."""

import dataclasses
import json
from typing import Any

import click

json_option = click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")


def show(result: Any, as_json: bool) -> None:
    """Print a dataclass as JSON, or else its `str`, which is meant for people."""
    click.echo(json.dumps(dataclasses.asdict(result), indent=2) if as_json else str(result))
