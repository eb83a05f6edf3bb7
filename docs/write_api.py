"""Prints api.md from the docstrings of the public names. `make format` saves it; `make lint` checks it."""

import re
from collections.abc import Iterator
from pathlib import Path

import griffe

INTRODUCTION = """# API reference

This page is generated from the docstrings by `make format`. Only the names here are public.
Units are SI unless a name says otherwise, and results are immutable and picklable."""
MODULES = {"roofbench": "", "roofbench.presets": "presets.", "roofbench.chakra": "chakra."}


def one_line(text: str) -> str:
    return " ".join(text.split())


def summary(item: griffe.Object) -> str:
    return one_line(item.docstring.value) if item.docstring else ""


def signature(name: str, function: griffe.Function) -> str:
    """Leaves the annotations out. They are in the source, and editors show them."""
    parts: list[str] = []
    for parameter in function.parameters:
        if parameter.kind is griffe.ParameterKind.var_keyword:
            parts.append(f"**{parameter.name}")
        elif parameter.name not in ("self", "cls") and not parameter.name.startswith("_"):
            if parameter.kind is griffe.ParameterKind.keyword_only and "*" not in parts:
                parts.append("*")
            default = function.module.members.get(str(parameter.default))
            value = default.value if default and default.is_attribute and default.value else parameter.default
            parts.append(parameter.name if value is None else f"{parameter.name}={value}")
    return f"`{name}({', '.join(parts)})`"


def description(item: griffe.Object) -> Iterator[str]:
    """Paragraphs, and a list for the section `Args:`."""
    text, _, arguments = (item.docstring.value if item.docstring else "").partition("Args:\n")
    yield from (one_line(paragraph) for paragraph in text.split("\n\n") if paragraph.strip())
    entries = (one_line(entry).partition(": ") for entry in re.split(r"\n    (?=\w)", arguments) if entry)
    if listed := "\n".join(f"- `{names.replace(', ', '`, `')}`: {meaning}" for names, _, meaning in entries):
        yield listed


def members(kind: griffe.Class) -> str:
    """Those without a docstring share the first line."""
    public = [member for name, member in kind.members.items() if not name.startswith("_")]
    shown = {one.name: signature(one.name, one) if one.is_function else f"`{one.name}`" for one in public}
    bare = ", ".join(shown[member.name] for member in public if not member.docstring)
    lines = [bare, *(f"{shown[member.name]}: {summary(member)}" for member in public if member.docstring)]
    return "\n".join(f"- {line}" for line in lines if line)


def entry(name: str, item: griffe.Object) -> Iterator[str]:
    yield f"### {name}"
    constructor = item.members.get("__init__") if item.is_class else item
    # Results are not constructed by users, so only a constructor that was written out is shown.
    if constructor and constructor.is_function and constructor.lineno:
        yield signature(f"rb.{name}", constructor)
    yield from description(item)
    if item.is_class and not any(str(base) == "TypedDict" for base in item.bases):
        yield members(item)


def page() -> Iterator[str]:
    package = griffe.load(
        "roofbench", search_paths=[Path(__file__).parents[1] / "src"], allow_inspection=False
    )
    yield INTRODUCTION
    for path, prefix in MODULES.items():
        module = package.modules_collection[path]
        yield f"## {path}"
        items = [(name, module[name]) for name in map(str, module.exports)]
        for name, item in sorted(items, key=lambda pair: pair[1].is_class):
            if not item.is_module:
                yield from entry(prefix + name, item.final_target if item.is_alias else item)


if __name__ == "__main__":
    print(*filter(None, page()), sep="\n\n")
