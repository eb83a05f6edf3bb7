"""Which of a model's ceilings a table's columns fall under."""

from dataclasses import dataclass, replace

from roofbench._base.errors import InputError
from roofbench._readers.tables.headers import OF_TRAFFIC, OF_WORK, Quantity, Role
from roofbench._readers.tables.layout import Column, Layout
from roofbench._readers.tables.names import column_option, find_column
from roofbench._readers.tables.quantities import derivable
from roofbench._roofline.ceilings import (
    MissingCeilingError,
    choose_level,
    choose_precision,
    find_level,
    find_precision,
    only_precision,
    universal_ceiling,
)
from roofbench._roofline.model import RooflineModel


@dataclass(frozen=True)
class Ceilings:
    model: RooflineModel
    precision: str | None
    """The ceiling for rows that name no precision."""
    parts: dict[str, str | None]
    """The ceiling for each precision that has columns of its own; None if the model lacks it."""
    levels: dict[str | None, str]
    """The ceiling for each level that is used."""


def match_ceilings(
    table: str, layout: Layout, model: RooflineModel, precision: str | None, level: str | None
) -> tuple[Layout, Ceilings]:
    """The layout without the columns that go unused, and the ceilings for the others."""
    layout = replace(layout, notes=[*layout.notes], warnings=[*layout.warnings])
    # An earlier run's totals covered only the precisions and levels that it counted, so they are not reused.
    for quantities in (OF_WORK, OF_TRAFFIC):
        for role, columns in list(layout.roles.items()):
            if role[0] in quantities and role[1] is None and layout.scopes(quantities):
                layout.roles[role] = tuple(column for column in columns if not column.is_ours)
    layout.roles = {role: columns for role, columns in layout.roles.items() if columns}
    default, parts = _match_work(table, layout, model, precision)
    levels = _match_traffic(table, layout, model, level)
    if not derivable(layout.roles)[0]:
        raise InputError(f"{table} gives no intensity for {', '.join(levels.values())}")
    return layout, Ceilings(model, default, parts, levels)


def _only(
    layout: Layout, quantities: tuple[Quantity, ...], scopes: list[str | None]
) -> dict[Role, tuple[Column, ...]]:
    return {
        (quantity, scope): columns
        for (quantity, scope), columns in layout.roles.items()
        if quantity not in quantities or scope in scopes
    }


def _match_work(
    table: str, layout: Layout, model: RooflineModel, precision: str | None
) -> tuple[str | None, dict[str, str | None]]:
    parts = {scope: find_precision(model, scope) for scope in layout.scopes(OF_WORK)}
    if universal := universal_ceiling(model):
        if parts or layout.precision_column:
            layout.notes.append("All precisions are under the one compute ceiling.")
        layout.precision_column = None
        return (universal if precision is None else choose_precision(model, precision)), {}

    if precision is None and (parts or layout.precision_column):
        if parts and not any(parts.values()):
            theirs, ours = ", ".join(parts), ", ".join(model.peak_compute)
            raise MissingCeilingError(f"{table} has FLOPs in {theirs}, and {model.target} has {ours}")
        layout.precision_column = None if parts else layout.precision_column
        return only_precision(model), parts

    if not (parts or layout.precision_column) and (types := find_column("dtype", layout.names)):
        advice = f"{column_option('precision', types)} lets it pick each row's roof"
        if precision is None and only_precision(model) is None:
            raise MissingCeilingError(
                f"choose a precision; or, since {table} has a column {types!r}, {advice}"
            )
        layout.notes.append(f"{types!r} is not used; {advice}.")
    chosen = choose_precision(model, precision)
    if not parts:
        if layout.precision_column:
            layout.notes.append(
                f"{layout.precision_column!r} picks each row's roof; {chosen} is the default."
            )
        return chosen, {}
    own: list[str | None] = [scope for scope, label in parts.items() if label == chosen]
    if not own and not any((quantity, None) in layout.roles for quantity in OF_WORK):
        raise InputError(f"{table} has no FLOPs in {chosen}; it has {', '.join(parts)}")
    layout.roles, layout.precision_column = _only(layout, OF_WORK, own or [None]), None
    if own and len(parts) > 1:
        layout.notes.append(f"Only the FLOPs in {chosen} are counted; without --precision, all are.")
    return chosen, {}


def _match_traffic(
    table: str, layout: Layout, model: RooflineModel, level: str | None
) -> dict[str | None, str]:
    chosen = choose_level(model, level)
    found: dict[str | None, str | None] = {one: find_level(model, one) for one in layout.scopes(OF_TRAFFIC)}
    if any((quantity, None) in layout.roles for quantity in OF_TRAFFIC):
        # Beside columns for particular levels, one without a level is main memory's.
        main = next((scope for scope, label in found.items() if label == model.main_memory), None)
        if main:
            _merge_plain_traffic(table, layout, main)
        else:
            found[None] = model.main_memory if found else chosen
    levels = {scope: label for scope, label in found.items() if label and (level is None or label == chosen)}
    if not levels:
        theirs = ", ".join(scope or model.main_memory for scope in found)
        wanted = ", ".join(model.peak_bandwidth) if level is None else chosen
        raise MissingCeilingError(f"{table} has traffic for {theirs}, and none for {wanted}")
    if len(set(levels.values())) < len(levels):
        raise InputError(
            f"{table} has two columns for {model.main_memory}; leave one out with --column ROLE="
        )
    if level is None and (lacking := [str(scope) for scope, label in found.items() if not label]):
        layout.warnings.append(
            f"{table}: left out {', '.join(lacking)}, for which {model.target} has no bandwidth"
        )
    if chosen not in levels.values():
        layout.warnings.append(f"{table} has no traffic for {chosen}, which may be what binds")
    layout.roles = _only(layout, OF_TRAFFIC, list(levels))
    return levels


def _merge_plain_traffic(table: str, layout: Layout, scope: str) -> None:
    for quantity in OF_TRAFFIC:
        plain, named = (layout.roles.pop((quantity, one), ()) for one in (None, scope))
        columns = sorted(plain + named, key=lambda column: (not column.is_chosen, column.is_ours))
        if len(rivals := [column for column in columns if not column.is_ours]) > 1:
            if not rivals[0].is_chosen:
                raise InputError(
                    f"{table} has both {plain[0].name!r} and {named[0].name!r} for main memory; "
                    f"choose one, as in {column_option(quantity, named[0].name)}"
                )
            columns = columns[:1]
        if columns:
            layout.roles[quantity, scope] = tuple(columns)
