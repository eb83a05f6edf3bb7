"""Which of a table's columns play which role."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from fractions import Fraction
from typing import NamedTuple, NoReturn

import polars as pl

from roofbench._base.errors import InputError
from roofbench._base.wording import words
from roofbench._readers.tables.choices import ColumnChoices, apply_choices, unit_advice
from roofbench._readers.tables.headers import (
    OF_TRAFFIC,
    OF_WORK,
    Meaning,
    Quantity,
    Role,
    meaning_of,
    unit_name,
)
from roofbench._readers.tables.names import as_written, column_option, describe_header
from roofbench._readers.tables.quantities import derivable

_OUR_FIGURES = re.compile(r"achieved_throughput|\w+_intensity")
_CALLS = re.compile(r"((num|number of|of|n) ?)?(calls|invocations|launches|instances)|call count")
_COUNTS = (Quantity.FLOPS, Quantity.BYTES, Quantity.SECONDS)


class Column(NamedTuple):
    name: str
    scale: Fraction
    is_chosen: bool = False
    is_ours: bool = False
    """An earlier run wrote it, perhaps under other options."""


@dataclass
class Layout:
    names: list[str]
    roles: dict[Role, tuple[Column, ...]] = field(default_factory=dict)
    """Where a role has several columns, each row takes the first that is not empty."""
    precision_column: str | None = None
    rows_choose_levels: bool = False
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    @property
    def numeric_columns(self) -> list[str]:
        return list(dict.fromkeys(column.name for columns in self.roles.values() for column in columns))

    @property
    def is_earlier_output(self) -> bool:
        return "distance_to_ridge" in self.names

    def scopes(self, quantities: tuple[Quantity, ...]) -> list[str]:
        return list(
            dict.fromkeys(scope for quantity, scope in self.roles if scope and quantity in quantities)
        )

    def describe(self) -> str:
        roles = sorted(
            self.roles.items(), key=lambda item: (list(Quantity).index(item[0][0]), item[0][1] or "")
        )
        read = (
            f"{first.name!r:.40} as {unit_name(quantity, first.scale)}"
            for (quantity, _), (first, *_) in roles
            if not first.is_ours or first.name in ("arithmetic_intensity", "achieved_throughput")
        )
        return f"Read {', '.join(read)}."


def find_layout(table: str, schema: pl.Schema, choices: ColumnChoices, labels: Sequence[str]) -> Layout:
    """`labels` are the model's names for its ceilings."""
    found = {}
    for name, dtype in schema.items():
        is_timestamp = dtype.is_temporal() and dtype != pl.Duration
        if not is_timestamp and (meaning := meaning_of(as_written(name), labels)):
            found[name] = meaning
    meanings = apply_choices(table, found, choices, schema.names(), labels)
    for name, meaning in meanings.items():
        if schema[name] == pl.Duration:
            meanings[name] = meaning._replace(scale=Fraction(1))
    return _Finder(table, schema, meanings).layout()


class _Finder:
    def __init__(self, table: str, schema: pl.Schema, meanings: Mapping[str, Meaning]) -> None:
        self._table, self._schema = table, schema
        self._meanings = {name: one for name, one in meanings.items() if one.scale is not None}
        self._unitless = {name: one for name, one in meanings.items() if one.scale is None}
        self._layout = Layout(schema.names())

    def layout(self) -> Layout:
        self._settle_counts_or_rates()
        by_role: dict[Role, list[str]] = defaultdict(list)
        for name, meaning in self._meanings.items():
            by_role[meaning.role].append(name)
        for role, names in by_role.items():
            self._assign(role, names)
        self._check_completeness()
        self._check_totals_against_means()
        self._name_unknown_parts()
        return self._layout

    def _warn(self, what: str) -> None:
        self._layout.warnings.append(f"{self._table}{what}")

    def _refuse(self, what: str) -> NoReturn:
        raise InputError(f"{self._table} {what}")

    def _settle_counts_or_rates(self) -> None:
        """Plain `flops` is a count wherever it can be. For `GFLOPs`, the other columns must decide."""
        unsure = {name: one for name, one in self._meanings.items() if one.may_be_rate}
        sure = [one.role for name, one in (self._meanings | self._unitless).items() if name not in unsure]
        all_capitals = all(name.isupper() for name in self._meanings)
        for name, meaning in sorted(unsure.items(), key=lambda item: item[1].scale != 1):
            count, rate = (Quantity.FLOPS, meaning.scope), (Quantity.RATE, meaning.scope)
            as_count, as_rate = derivable([*sure, count]), derivable([*sure, rate])
            quantities = {quantity for quantity, _ in sure}
            has_byte_rate = Quantity.BANDWIDTH in quantities and Quantity.BYTES not in quantities
            options = [column_option(role, name, meaning.scope) for role in ("flops", "rate")]
            if rate in sure or (count in sure and meaning.scale != 1):
                is_rate = rate not in sure
            elif as_count != as_rate or not as_rate[0]:
                is_rate = as_rate > as_count
            elif meaning.scale == 1:
                is_rate = False
                if has_byte_rate or ("FLOPS" in name and not all_capitals):
                    self._warn(f": {name!r} was read as a count; if it is a rate, give {options[1]}")
            elif has_byte_rate:
                is_rate = True
                self._warn(f": {name!r} was read as a rate; if it is a count, give {options[0]}")
            else:
                self._refuse(
                    f"does not say whether {name!r} counts operations or is a rate; "
                    f"give {' or '.join(options)}"
                )
            self._meanings[name] = meaning._replace(quantity=Quantity.RATE) if is_rate else meaning
            sure.append(rate if is_rate else count)

    def _assign(self, role: Role, names: list[str]) -> None:
        quantity, scope = role
        ours = [name for name in names if self._layout.is_earlier_output and _OUR_FIGURES.fullmatch(name)]
        ours = [name for name in ours if not self._meanings[name].is_chosen]
        theirs = [name for name in names if name not in ours]
        theirs = [name for name in theirs if not self._meanings[name].is_weak] or theirs
        if len(theirs) > 1:
            written = list(dict.fromkeys(map(as_written, theirs)))
            advice = f"choose one, as in {column_option(quantity, theirs[0], scope)}"
            listed = " and ".join(map(repr, written[:4]))
            advice = advice if len(written) > 1 else "rename all but one"
            self._refuse(f"has {len(theirs)} columns for {quantity}, {listed}; {advice}")
        if quantity == Quantity.PRECISION:
            self._layout.precision_column = theirs[0]
            return
        columns = []
        for name in theirs + ours:
            dtype, meaning = self._schema[name], self._meanings[name]
            is_time = dtype == pl.Duration and quantity == Quantity.SECONDS
            if not (dtype.is_numeric() or dtype in (pl.String, pl.Null) or is_time):
                raise InputError(f"{self._table}: the column {name!r} holds {dtype}, not numbers")
            columns.append(Column(name, meaning.scale or Fraction(1), meaning.is_chosen, name in ours))
        self._layout.roles[role] = tuple(columns)

    def _check_completeness(self) -> None:
        roles = self._layout.roles
        has_intensity, has_rate = derivable(roles)
        for name, meaning in self._unitless.items():
            if derivable([*roles, meaning.role]) != (has_intensity, has_rate) or not has_intensity:
                self._refuse(f"does not say in which unit {name!r} is; {unit_advice(name, meaning)}")
            if meaning.role not in roles and (meaning.scope or meaning.quantity == Quantity.SECONDS):
                self._warn(f": left out {name!r}, of unclear unit; {unit_advice(name, meaning)}")
        if not has_intensity:
            self._refuse(
                "needs columns that give an intensity, such as flops, bytes and seconds, or "
                f"arithmetic_intensity and GFLOP/s; {describe_header(self._layout.names)}. "
                "Say which is which with --column ROLE=NAME"
            )
        if not has_rate:
            self._warn(
                " has no column for a time or a rate, so there are bounds but no efficiencies; "
                "name one with --column 'time (ms)=NAME'"
            )

    def _check_totals_against_means(self) -> None:
        """A profiler's summary has some figures for one call, and others for all."""
        used = {name: self._meanings[name] for name in self._layout.numeric_columns}
        if any(one.is_chosen for one in used.values()):
            return
        by_basis = {one.basis: name for name, one in used.items() if one.quantity in _COUNTS}
        advice = "figures must all be for one call, or all be totals; name the right columns with --column"
        if "total" in by_basis and "mean" in by_basis:
            self._refuse(f"has {by_basis['total']!r} beside {by_basis['mean']!r}, but {advice}")
        if len(by_basis) > 1 and any(_CALLS.fullmatch(words(name)) for name in self._layout.names):
            self._warn(f" has {' beside '.join(map(repr, by_basis.values()))}; {advice}")

    def _name_unknown_parts(self) -> None:
        """Beside `l2_bytes`, a `texture_bytes` is most likely a level too."""
        for quantities, ending in ((OF_TRAFFIC, " bytes"), (OF_WORK, " flops")):
            unknown = [name for name in self._layout.names if words(name).endswith(ending)]
            unknown = [name for name in unknown if name not in self._meanings]
            if unknown and self._layout.scopes(quantities):
                self._warn(f": left out {', '.join(map(repr, unknown))}, for which the model has no ceiling")
