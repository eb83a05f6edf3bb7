"""Communicator groups, which list the ranks that a collective's `pg_name` stands for."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Annotated

import msgspec

from roofbench._base.documents import write_document
from roofbench._base.errors import InputError, RoofbenchError
from roofbench._base.files import StrPath, file_errors
from roofbench.chakra._check.findings import Fault, Severity

# An empty tuple stands for all ranks.
Members = tuple[int, ...]
Groups = Mapping[int, Members]
_RankNumber = Annotated[int, msgspec.Meta(ge=0, lt=2**31)]


class _ProcessGroup(msgspec.Struct):
    pg_name: str
    ranks: list[_RankNumber]


def group_number(name: str) -> int | None:
    """Returns 0 for the group of all ranks, and None if the simulator cannot read the name as a number."""
    if not name:
        return 0
    return int(name) if name.isascii() and name.isdecimal() and len(name) < 10 else None


_LARGEST_BYTES = 64 << 20


def read_groups(path: Path) -> Groups:
    """Reads the file that ASTRA-sim takes as --comm-group-configuration."""
    with file_errors("read", path), path.open("rb") as file:
        content = file.read(_LARGEST_BYTES + 1)
    if len(content) > _LARGEST_BYTES:
        raise InputError(f"{path} is over {_LARGEST_BYTES >> 20} MiB, the limit for communicator groups")
    try:
        groups = msgspec.json.decode(content.decode("utf-8-sig"), type=dict[str, list[_RankNumber]])
    except (UnicodeDecodeError, msgspec.MsgspecError) as error:
        raise InputError(
            f'{path} is not a file of communicator groups, such as {{"1": [0, 1], "2": [2, 3]}}: {error}'
        ) from error
    numbered = {}
    for name, ranks in groups.items():
        number = group_number(name)
        if number is None:
            raise InputError(f"{path}: the group {name!r} needs a whole number for a name")
        if not ranks or len(set(ranks)) < len(ranks):
            raise InputError(f"{path}: group {name} must list one rank or more, each of them once")
        numbered[number] = tuple(sorted(ranks))
    return numbered


def write_groups(groups: Groups, rank_count: int, path: Path) -> None:
    everyone = tuple(range(rank_count))
    write_document({str(number): groups[number] or everyone for number in sorted(groups)}, path)


def declared_groups(metadata_values: Iterable[str]) -> Groups:
    """Parses the process groups in PyTorch's metadata nodes. Each input is a Python list of one JSON text."""
    groups = {}
    for text in metadata_values:
        try:
            declared = msgspec.json.decode(text[2:-2], type=list[_ProcessGroup])
        except msgspec.MsgspecError:
            continue  # This is other metadata, which the simulator ignores too.
        for group in declared:
            if number := group_number(group.pg_name):
                groups[number] = tuple(sorted(set(group.ranks)))
    return groups


class GroupFile:
    """Reads the `named` file of groups at once, or else `default` when a group is first needed."""

    def __init__(self, named: StrPath | None, default: Path) -> None:
        self.path: Path | None = None
        self.loaded: Groups = {}
        self.faults: list[Fault] = []
        self._default = default if named is None else None
        if named is not None:
            self._load(Path(named))

    def all(self) -> Groups:
        default, self._default = self._default, None
        if default is not None and default.is_file():
            try:
                self._load(default)
            except RoofbenchError as error:
                self._warn(
                    "unreadable", default, str(error), "correct it, or name the right one with --comm-groups"
                )
        return self.loaded

    def _load(self, path: Path) -> None:
        self.path, self.loaded = path, read_groups(path)
        if 0 in self.loaded:
            self._warn(
                "ignored-groups", path, "the simulator keeps group 0 for all ranks", "number groups from 1"
            )
        if "empty" in path.name:
            self._warn(
                "ignored-groups",
                path,
                "the simulator ignores groups whose path contains 'empty'",
                "rename it",
            )

    def _warn(self, code: str, path: Path, message: str, cure: str) -> None:
        self.faults.append(Fault(code, path, message, cure, severity=Severity.WARNING))
