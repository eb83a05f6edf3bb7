"""The roles that a table's columns have been given."""

from dataclasses import dataclass, field
from fractions import Fraction
from typing import NamedTuple

from roofbench._readers.tables.headers import Quantity, Role, Term, unit_name
from roofbench._roofline.labels import FLOP


class Column(NamedTuple):
    name: str
    scale: Fraction
    is_chosen: bool = False
    is_ours: bool = False
    """An earlier run wrote it, perhaps under other options."""
    terms: tuple[Term, ...] = ()
    """If there are any, it is their sum, and no column of the table."""
    needs_units: bool = False
    """Its header has no unit, so each cell must."""


@dataclass
class Layout:
    names: list[str]
    roles: dict[Role, tuple[Column, ...]] = field(default_factory=dict)
    """Where a role has several columns, each row takes the first that is not empty."""
    precision_column: str | None = None
    rows_choose_levels: bool = False
    work_unit: str = FLOP
    clock_column: str | None = None
    """The time is in cycles, and this column has each row's clock rate."""
    rests_on_rows: bool = False
    """The figures settled it, so it may not hold for another table with the same header."""
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    @property
    def numeric_columns(self) -> list[str]:
        columns = [column for own in self.roles.values() for column in own]
        names = [name for each in columns for name in ([term.column for term in each.terms] or [each.name])]
        return list(dict.fromkeys(filter(None, [*names, self.clock_column])))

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
            f"{first.name!r:.40} as "
            f"{quantity if first.terms or first.needs_units else self._unit(quantity, first)}"
            for (quantity, _), (first, *_) in roles
            if not first.is_ours or first.name in ("arithmetic_intensity", "achieved_throughput")
        )
        return f"Read {', '.join(read)}."

    def _unit(self, quantity: Quantity, column: Column) -> str:
        is_cycles = quantity == Quantity.SECONDS and self.clock_column
        return "cycles" if is_cycles else unit_name(quantity, column.scale).replace(FLOP, self.work_unit)
