"""The public surface, a line for each promise. Run this file to print it."""

import dataclasses
import inspect
import typing
from importlib import import_module

import click

import recordsmith as rs
from recordsmith._cli import _recordsmith


def parameters(name, function):
    yield name
    for place, each in enumerate(inspect.signature(function).parameters.values()):
        where = "keyword" if each.kind == each.KEYWORD_ONLY else f"argument {place}"
        default = "" if each.default is each.empty else f" = {each.default!r}"
        yield f"{name}: {where} {each.name}{default}"


def result_fields(name, kind):
    for inner in typing.get_args(kind):
        yield from result_fields(name, inner)
    if dataclasses.is_dataclass(kind):
        for field, hint in typing.get_type_hints(kind).items():
            if not field.startswith("_"):
                yield f"{name}.{field}"
                yield from result_fields(f"{name}.{field}", hint)


def python_names(module_name):
    module = import_module(module_name)
    for short in module.__all__:
        name, value = f"{module_name}.{short}", getattr(module, short)
        if not callable(value) or value is rs.Error or value is rs.Dataset:
            yield name
        else:
            yield from parameters(name, value)
        if inspect.isclass(value):
            for method, function in inspect.getmembers(value):
                if isinstance(function, property) and not method.startswith("_"):
                    yield f"{name}.{method}"
                elif inspect.isfunction(function) and not method.startswith("_"):
                    yield from parameters(f"{name}.{method}", function)
        elif inspect.isfunction(value) and module is rs:
            yield from result_fields(f"{name}()", typing.get_type_hints(value)["return"])


def command_line(name="recordsmith", command=_recordsmith):
    for each in command.params:
        choices = getattr(each.type, "choices", ())
        for flag in each.opts:
            yield f"$ {name} {flag}"
            yield from (f"$ {name} {flag} {choice}" for choice in choices)
    if isinstance(command, click.Group):
        for word in command.list_commands(None):
            yield from command_line(f"{name} {word}", command.get_command(None, word))


def promises(part):
    return list(command_line() if part == "$" else python_names(part))


PARTS = ["recordsmith", "recordsmith.recipes", "recordsmith.tensorflow", "recordsmith.torch", "$"]

if __name__ == "__main__":
    print(*(line for part in PARTS for line in promises(part)), sep="\n")
