"""`recordsmith diff`."""

import click

import recordsmith as rs
from recordsmith._cli.printing import json_option, show


@click.command("diff")
@click.argument("a")
@click.argument("b")
@click.option("--unordered", is_flag=True, help="Let the records stand in any order.")
@json_option
@click.pass_context
def command(ctx: click.Context, a: str, b: str, unordered: bool, as_json: bool) -> None:
    """Find the first record and feature that differ.

    A and B are each a data set's folder, a record file or a glob. A difference makes the exit
    status 1.
    """
    result = rs.diff(a, b, unordered=unordered)
    show(result, as_json)
    if not result.same:
        ctx.exit(1)
