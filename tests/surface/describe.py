"""Prints the public surface, a promise to a line. pinned.txt holds its output."""

import dataclasses
import enum
import inspect
import typing

import typer

import roofbench as rb
from roofbench._blocks import rows
from roofbench._cli.app import _COMMANDS, build_app
from roofbench._programs.table import to_frame


def signature(function):
    """Without annotations, whose spelling varies with Python's version."""
    found = inspect.signature(function)
    bare = [one.replace(annotation=one.empty) for one in found.parameters.values() if one.name[0] != "_"]
    return str(found.replace(parameters=bare, return_annotation=found.empty))


def members(name, kind):
    yield f"class {name}({', '.join(base.__name__ for base in kind.__mro__[1:] if is_promised(base))})"
    if issubclass(kind, enum.Enum):
        yield from (f"{name}.{member.name} = {member.value!r}" for member in kind)
        return
    if typing.is_typeddict(kind):
        return
    fields = getattr(kind, "__struct_fields__", None) or getattr(kind, "_fields", ())
    fields = [field.name for field in dataclasses.fields(kind)] if dataclasses.is_dataclass(kind) else fields
    for member in sorted({*fields, *vars(kind)}):
        value = getattr(kind, member, None)
        if member[0] != "_" or (
            member in ("__add__", "__len__", "__iter__", "__getitem__") and member in vars(kind)
        ):
            yield f"{name}.{member}{signature(value) if inspect.isroutine(value) else ''}"
    if kind in (rb.RooflineModel, rb.ErtReport, rb.TimingRun, rb.chakra.TraceBuilder):
        yield f"{name}{signature(kind)}"


def is_promised(base):
    public = base in (getattr(rb, base.__name__, None), getattr(rb.chakra, base.__name__, None))
    return public or base in (ValueError, TypeError, OSError, UserWarning, int, str, tuple)


def names():
    for module in (rb, rb.presets, rb.chakra):
        for name in module.__all__:
            value, path = getattr(module, name), f"{module.__name__}.{name}"
            if inspect.isclass(value):
                yield from members(path, value)
            else:
                yield f"{path}{signature(value) if callable(value) else ''}"
    yield from (f"timing option {name}" for name in typing.get_type_hints(rb.TimingOptions))


def flags(path, command):
    for name, subcommand in getattr(command, "commands", {}).items():
        yield from flags(f"{path} {name}", subcommand)
    yield path
    for position, parameter in enumerate(command.params):
        is_option = parameter.opts[0].startswith("-")
        spellings = " ".join(parameter.opts) if is_option else f"argument {position + 1}"
        yield f"{path} {spellings}{' (required)' * parameter.required}"
        hint = typing.get_type_hints(inspect.unwrap(command.callback))[parameter.name]
        yield from (f"{path} {parameter.opts[0]} {choice}" for choice in choices(hint))


def choices(hint):
    if isinstance(hint, enum.EnumType):
        return [member.value for member in hint]
    return (
        [hint] if isinstance(hint, str) else [one for part in typing.get_args(hint) for one in choices(part)]
    )


def commands():
    for name in _COMMANDS:
        yield from flags(f"roofbench {name}", typer.main.get_command(build_app([name])).commands[name])


def columns():
    import polars as pl

    frame = pl.DataFrame({"name": "k", "fp32_flops": 1, "l1_bytes": 1, "dram_bytes": 1, "seconds": [1]})
    result = rb.classify_table(frame, rb.RooflineModel("pinned", {"fp32": 1}, {"l1": 2, "dram": 1}))
    tables = {
        "samples": result.rows.drop(frame.columns).collect_schema(),
        "limits": result.limits.schema,
        "groups": result.groups.schema,
        "timings": next(rows.row_batches([], with_roofline=True)).schema,
        "profile": to_frame([]).schema,
    }
    for table, schema in tables.items():
        yield from (f"column {table}.{name}: {dtype.base_type()}" for name, dtype in schema.items())


if __name__ == "__main__":
    print(*names(), *commands(), *columns(), sep="\n")
