"""Which of a table's columns play which role."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from fractions import Fraction
from typing import NamedTuple, NoReturn

import polars as pl

from roofbench._base.errors import InputError
from roofbench._base.wording import words
from roofbench._readers.tables.agreement import by_agreement
from roofbench._readers.tables.choices import (
    CYCLES_ROLE,
    ColumnChoices,
    apply_choices,
    balance_advice,
    overruled,
    unit_advice,
)
from roofbench._readers.tables.cycles import clock_column, cycles_column, names_a_clock
from roofbench._readers.tables.first_rows import FirstRows
from roofbench._readers.tables.headers import (
    OF_TRAFFIC,
    OF_WORK,
    Meaning,
    Quantity,
    Role,
    Term,
    in_flops,
    meaning_of,
)
from roofbench._readers.tables.layout import Column, Layout
from roofbench._readers.tables.names import as_written, column_option, describe_header, find_column
from roofbench._readers.tables.quantities import derivable
from roofbench._roofline.labels import FLOP
from roofbench._roofline.units import format_rate

_OUR_FIGURES = re.compile(r"achieved_throughput|\w+_intensity")
_CALLS = re.compile(r"((num|number of|of|n) ?)?(calls|invocations|launches|instances)|call count")
_COUNTS = (Quantity.FLOPS, Quantity.BYTES, Quantity.SECONDS)


class Context(NamedTuple):
    """What the model and the user add to a table's headers."""

    labels: Sequence[str]
    """The model's names for its ceilings."""
    work_unit: str = FLOP
    clock_hertz: float | None = None
    models_clock_hertz: float | None = None


def find_layout(
    table: str, frame: pl.LazyFrame, schema: pl.Schema, choices: ColumnChoices, context: Context
) -> Layout:
    """`schema` has the frame's columns that may play a role. Rows are read only to settle an open meaning."""
    found, unit = dict[str, Meaning](), context.work_unit
    for name, dtype in schema.items():
        is_timestamp = dtype.is_temporal() and dtype != pl.Duration
        if not is_timestamp and (meaning := meaning_of(in_flops(as_written(name), unit), context.labels)):
            is_other_work = unit not in (FLOP, "OP") and "flop" in name.lower()
            found |= {} if is_other_work else {name: meaning}
    meanings = apply_choices(
        table, _with_directions_summed(found), choices, schema.names(), context.labels, unit
    )
    for name, meaning in meanings.items():
        if schema.get(name) == pl.Duration:
            meanings[name] = meaning._replace(scale=Fraction(1))
    cycles = next((name for role, name in choices.items() if words(role) == CYCLES_ROLE), "")
    return _Finder(table, schema, FirstRows(frame), meanings, context).layout(cycles)


def _with_directions_summed(meanings: Mapping[str, Meaning]) -> dict[str, Meaning]:
    """Bytes read and written stand for the traffic where no column has it whole."""
    result = {name: meaning for name, meaning in meanings.items() if not meaning.direction}
    covered = {meaning.scope for meaning in result.values() if meaning.quantity in OF_TRAFFIC[:2]}
    for role in dict.fromkeys(meaning.role for meaning in meanings.values() if meaning.direction):
        parts = {name: one for name, one in meanings.items() if one.direction and one.role == role}
        terms = tuple(Term(name, one.scale) for name, one in parts.items() if one.scale)
        is_pair = len(terms) == len(parts) == len({one.direction for one in parts.values()}) == 2
        if is_pair and not (role[1] in covered or (role[1] is None and covered)):
            result[" + ".join(parts)] = Meaning(*role, terms=terms)
    return result


class _Finder:
    def __init__(
        self, table: str, schema: pl.Schema, sample: FirstRows, meanings: dict[str, Meaning], context: Context
    ) -> None:
        self._table, self._schema, self._context = table, schema, context
        self._time_advice = "name one with --column 'time (ms)=NAME'"
        self._layout = Layout(schema.names(), work_unit=context.work_unit)
        for name, one in meanings.items():
            if one.scale is None and sample.has_units(name, one.quantity, context.work_unit):
                meanings[name] = one._replace(scale=Fraction(1), has_units_in_cells=True)
        ours = {
            name: one for name, one in meanings.items() if self._is_ours(name, one) or one.has_units_in_cells
        }
        meanings = (
            by_agreement({name: meanings[name] for name in meanings if name not in ours}, sample.numbers)
            | ours
        )
        self._layout.rests_on_rows = sample.was_read
        self._meanings = {name: one for name, one in meanings.items() if one.scale is not None}
        self._unitless = {name: one for name, one in meanings.items() if one.scale is None}

    def layout(self, chosen_cycles: str | None) -> Layout:
        """`chosen_cycles` is empty if the user named no column of cycles, and None if there is to be none."""
        self._settle_counts_or_rates()
        if chosen_cycles:
            self._add_cycles(chosen_cycles)
        for name in overruled(self._meanings):
            del self._meanings[name]
        if chosen_cycles == "" and not derivable(one.role for one in self._meanings.values())[1]:
            self._add_cycles(None)
        by_role: dict[Role, list[str]] = defaultdict(list)
        for name, meaning in self._meanings.items():
            by_role[meaning.role].append(name)
        for role, names in by_role.items():
            self._assign(role, names)
        self._check_completeness()
        self._check_totals_against_means()
        self._name_unknown_parts()
        return self._layout

    def _is_ours(self, name: str, meaning: Meaning) -> bool:
        return self._layout.is_earlier_output and bool(_OUR_FIGURES.fullmatch(name)) and not meaning.is_chosen

    def _add_cycles(self, chosen: str | None) -> None:
        """The clock rate is the user's; or else that of each row; or else the model's."""
        names = self._layout.names
        if chosen and not find_column(chosen, names):
            self._refuse(f"has no column {chosen!r} for cycles; {describe_header(names)}")
        if not (found := cycles_column([chosen] if chosen else names) or (chosen and (chosen, Fraction(1)))):
            return
        name, given = find_column(found[0], names) or "", self._context.clock_hertz
        clock = None if given else clock_column(names)
        # A table that has a clock of its own, in a unit that its header leaves open, is not at the model's.
        assumed = None if names_a_clock(names) else self._context.models_clock_hertz
        hertz = clock[1] if clock else given or assumed
        if not hertz:
            self._time_advice = f"to use {name!r}, give the clock rate, as in --clock 3GHz"
            return
        self._layout.clock_column = clock and clock[0]
        self._layout.notes.append(
            f"Cycles are taken at {repr(clock[0]) if clock else format_rate(float(hertz), 'Hz')}."
        )
        self._meanings = {
            other: one for other, one in self._meanings.items() if one.quantity != Quantity.SECONDS
        }
        self._meanings[name] = Meaning(
            Quantity.SECONDS, scale=found[1] / Fraction(hertz), is_chosen=bool(chosen)
        )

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
            has_twin = any(other.scope == meaning.scope and other.scale != 1 for other in unsure.values())
            if rate in sure or (count in sure and meaning.scale != 1):
                is_rate = rate not in sure
            elif meaning.scale == 1 and has_twin:
                is_rate = False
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
        ours = [name for name in names if self._is_ours(name, self._meanings[name])]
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
            meaning = self._meanings[name]
            for part in filter(None, [term.column for term in meaning.terms] or [name]):
                dtype = self._schema[part]
                is_time = dtype == pl.Duration and quantity == Quantity.SECONDS
                if not (dtype.is_numeric() or dtype in (pl.String, pl.Null) or is_time):
                    raise InputError(f"{self._table}: the column {part!r} holds {dtype}, not numbers")
            scale, needs_units = meaning.scale or Fraction(1), meaning.has_units_in_cells
            columns.append(Column(name, scale, meaning.is_chosen, name in ours, meaning.terms, needs_units))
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
            for name in filter(balance_advice, self._layout.names):
                self._refuse(f"has {name!r} in place of an intensity; {balance_advice(name)}")
            unit = self._context.work_unit
            self._refuse(
                f"needs columns that give an intensity, such as {unit.lower()}s, bytes and seconds, or "
                f"arithmetic_intensity and G{unit}/s; {describe_header(self._layout.names)}. "
                "Say which is which with --column ROLE=NAME, where a sum or a constant can stand for the name"
            )
        if not has_rate:
            self._warn(
                " has no column for a time or a rate, so there are bounds but no efficiencies; "
                + self._time_advice
            )

    def _check_totals_against_means(self) -> None:
        """A profiler's summary has some figures for one call, and others for all."""
        used = {each.name: self._meanings[each.name] for own in self._layout.roles.values() for each in own}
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
            unknown = [name for name in unknown if name not in self._meanings and not meaning_of(name)]
            if unknown and self._layout.scopes(quantities):
                self._warn(f": left out {', '.join(map(repr, unknown))}, for which the model has no ceiling")
