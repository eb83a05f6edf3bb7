"""Which columns say the same thing twice. Each quantity is a product of powers of work, traffic and time."""

from collections.abc import Iterable, Sequence
from functools import lru_cache

import numpy as np

from roofbench._readers.tables.headers import OF_TRAFFIC, OF_WORK, Quantity, Role
from roofbench._roofline.point import Values

# The most trusted comes first: a rate or an intensity was likely rounded from the counts.
POWERS = {
    Quantity.FLOPS: (1, 0, 0),
    Quantity.BYTES: (0, 1, 0),
    Quantity.SECONDS: (0, 0, 1),
    Quantity.RATE: (1, 0, -1),
    Quantity.BANDWIDTH: (0, 1, -1),
    Quantity.INTENSITY: (1, -1, 0),
}


def power_matrix(roles: Sequence[Role]) -> Values:
    """A row for each role. Each precision and level is an unknown of its own, unless it is the only one."""

    def unknowns(quantities: Iterable[Quantity]) -> dict[str | None, int]:
        scopes = list(dict.fromkeys(scope for quantity, scope in roles if scope and quantity in quantities))
        return {scope: rank * (len(scopes) > 1) for rank, scope in enumerate([None, *scopes])}

    work, traffic = unknowns(OF_WORK), unknowns(OF_TRAFFIC)
    matrix = np.zeros((len(roles), len(work) + len(traffic) + 1))
    for row, (quantity, scope) in zip(matrix, roles, strict=True):
        places = work.get(scope, 0), len(work) + traffic.get(scope, 0), -1
        row[list(places)] = POWERS[quantity]
    return matrix


@lru_cache(maxsize=4096)
def identities(roles: tuple[Role, ...]) -> tuple[tuple[int, Values], ...]:
    """Each role that earlier ones determine, by index, with the powers of all whose product must be 1."""
    matrix = power_matrix(roles)
    unknowns, pivots, found = matrix.shape[1], list[tuple[int, Values]](), []
    # Gaussian elimination, in which the second half of a row records how it was combined.
    for index, row in enumerate(np.hstack([matrix, np.eye(len(roles))])):
        for column, pivot in pivots:
            np.subtract(row, row[column] / pivot[column] * pivot, out=row)
        if len(columns := np.flatnonzero(row[:unknowns])):
            pivots.append((int(columns[0]), row))
        else:
            found.append((index, row[unknowns:]))
    return tuple(found)
