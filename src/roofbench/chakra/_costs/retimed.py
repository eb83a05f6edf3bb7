"""The attributes that let a retimed trace be classified or retimed again with the same result."""

from collections import defaultdict
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from roofbench._operators.rules import Cost, Operator
from roofbench._operators.work import Work
from roofbench._roofline.model import RooflineModel
from roofbench._roofline.placement import ideal_times
from roofbench.chakra._columns import Column
from roofbench.chakra._trace import Trace

# The first two lines name attributes of the header, and the others attributes of nodes.
TARGET, PEAK, BANDWIDTH = "retimed_for", "retimed_peak_compute", "retimed_peak_bandwidth"
ORIGINAL_SCHEMA = "original_schema"
TRUE_COUNTS = {"num_ops": "true_num_ops", "tensor_size": "true_tensor_size"}
TRUE_PRECISION = "true_precision"
OPERATOR_INDEX, OPERATOR_NAME, OPERATOR_RULE = "operator_index", "operator_name", "operator_rule"


class RetimeMarker(NamedTuple):
    """Records in the header the model that a trace was retimed for, and the simulator's roofline for it."""

    target: str
    peak: float
    bandwidth: float

    @classmethod
    def of(cls, trace: Trace) -> "RetimeMarker | None":
        found = {attribute.name: attribute for attribute in trace.header.attr}
        if not found.keys() >= {TARGET, PEAK, BANDWIDTH}:
            return None
        return cls(found[TARGET].string_val, found[PEAK].double_val, found[BANDWIDTH].double_val)

    def write(self, header: Any) -> None:
        found = {attribute.name: attribute for attribute in header.attr}
        fields = (TARGET, "string_val"), (PEAK, "double_val"), (BANDWIDTH, "double_val")
        for (name, field), value in zip(fields, self, strict=True):
            setattr(found.get(name) or header.attr.add(name=name), field, value)

    def exact_micros(
        self, micros: NDArray[np.float64], operations: Column, sizes: Column
    ) -> NDArray[np.float64]:
        """Recovers the durations before rounding. One that has been edited since stays as it is."""
        simulator = RooflineModel(self.target, {"peak": self.peak}, {"dram": self.bandwidth})
        seconds, _ = ideal_times(operations.data + 0.5, sizes.data * 1.0, {"peak": None}, simulator)
        # Err upwards, so that rounding never lifts a node that ran at the roof above it.
        exact = 1e6 * (1 + 1e-12) * seconds
        return np.where(np.abs(exact - micros) < 0.501, exact, micros)


def operator_attributes(operators: list[Operator], count: int) -> dict[str, tuple[str, Any]]:
    """Returns the attributes, for `rewrite`, that say which nodes make up each operator."""
    indices = np.full(count, -1)
    for index, operator in enumerate(operators):
        indices[operator.nodes] = index
    names = np.array([operator.name for operator in operators], object)
    rules = np.array([operator.cost.family for operator in operators], object)
    columns = {
        OPERATOR_INDEX: ("int64", indices),
        OPERATOR_NAME: ("string", names[indices]),
        OPERATOR_RULE: ("string", rules[indices]),
    }
    return {name: (kind, np.ma.MaskedArray(values, indices < 0)) for name, (kind, values) in columns.items()}


def stored_operators(
    trace: Trace,
    among: NDArray[np.bool_],
    flops: NDArray[np.float64],
    sizes: NDArray[np.float64],
    micros: NDArray[np.float64],
) -> list[Operator]:
    """Rebuilds the operators from the attributes that `operator_attributes` wrote."""
    positions = np.flatnonzero(among & ~trace.column(OPERATOR_INDEX).mask)
    columns = trace.columns(["id", "name", OPERATOR_INDEX, OPERATOR_NAME, OPERATOR_RULE], nodes=positions)
    calls: dict[tuple[Any, ...], dict[int, str]] = defaultdict(dict)
    rows = zip(positions.tolist(), *(column.tolist() for column in columns.values()), strict=True)
    for position, _id, node_name, *call in sorted(rows, key=lambda row: row[1]):
        calls[tuple(call)][position] = node_name

    operators = []
    for (_index, name, rule), names in calls.items():
        nodes = list(names)
        work = Work(int(flops[nodes].sum()), int(sizes[nodes].sum()), element="")
        kernel = None if names[nodes[0]].startswith("aten::") else names[max(nodes, key=micros.item)]
        operators.append(Operator(str(name), Cost(str(rule), work), nodes, kernel))
    return operators
