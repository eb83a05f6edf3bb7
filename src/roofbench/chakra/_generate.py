"""Writes example workloads, a file for each NPU."""

import difflib
import operator
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from pathlib import Path
from typing import Literal

from roofbench._base.errors import InputError
from roofbench._base.files import StrPath, file_errors
from roofbench._base.frozen import FrozenDict
from roofbench._base.options import checks_option_names
from roofbench.chakra._examples import (
    NOMINAL_BYTES_PER_SECOND,
    NOMINAL_OPS_PER_SECOND,
    UPSTREAM,
    Settings,
    data_parallel_step,
    send_receive,
)
from roofbench.chakra._ranks import rank_file, warn_of_leftovers
from roofbench.chakra._simulator import write_bundle
from roofbench.chakra._trace import Trace

SEND_RECEIVE, DATA_PARALLEL_STEP = ADDED = ("send_recv", "data_parallel_step")
EXAMPLE_NAMES = (*(example.name for example in UPSTREAM), *ADDED)
MAX_NPUS = 2**20
MAX_DIMS = 64
MAX_LAYERS = 100_000
_MAX_SIZE = 2**63 - 1
_CLASSIC_DIMS = 2
UNRUNNABLE = {
    "one_metadata_node_all_types": "there is nothing to run",
    "one_comm_coll_node_barrier": "it has no barrier",
    **dict.fromkeys(["one_comm_send_node", "one_comm_recv_node"], "the node has no peer, size or tag"),
}
"""Why ASTRA-sim cannot run some of Chakra's own examples."""
_Plan = tuple[str, Callable[[int], Trace]]


@checks_option_names()
def generate(
    output: StrPath = ".",
    examples: str | Iterable[str] | None = None,
    *,
    dialect: Literal["classic", "current"] | None = None,
    num_npus: int = 64,
    num_dims: int | None = None,
    default_runtime: int = 5,
    default_tensor_size: int = 1024,
    default_comm_size: int = 65536,
    num_layers: int = 4,
    hidden_size: int = 4096,
    batch_size: int = 2048,
    element_size: int = 2,
) -> Mapping[str, Path]:
    """Writes `<prefix>.<npu>.et` for each NPU into the folder `output`, and returns the prefixes by name.

    Without `examples` it writes the fourteen of Chakra's own generator, in the current `dialect` unless
    `num_dims` asks for the classic one. `default_runtime` is in microseconds, and the sizes are in bytes.
    `send_recv` and `data_parallel_step` are written only when named; the last four options size the latter.
    Each example that ASTRA-sim can run gets the simulator's other files, and `<prefix>.run.sh`.
    """
    settings = Settings(
        whole_number("num_npus", num_npus, 1, MAX_NPUS),
        _dimensions(dialect, num_dims),
        whole_number("default_runtime", default_runtime, 0, _MAX_SIZE),
        whole_number("default_tensor_size", default_tensor_size, 0, _MAX_SIZE),
        whole_number("default_comm_size", default_comm_size, 0, _MAX_SIZE),
        whole_number("num_layers", num_layers, 1, MAX_LAYERS),
        whole_number("hidden_size", hidden_size, 1, _MAX_SIZE),
        whole_number("batch_size", batch_size, 1, _MAX_SIZE),
        whole_number("element_size", element_size, 1, _MAX_SIZE),
    )
    names = [examples] if isinstance(examples, str) else examples
    plans: dict[str, _Plan] = {}
    for name in (example.name for example in UPSTREAM) if names is None else names:
        plans |= _plan(name, settings)

    folder = Path(output)
    with file_errors("create", folder):
        folder.mkdir(parents=True, exist_ok=True)
    for name, (stem, trace_of) in plans.items():
        for rank in range(settings.num_npus):
            trace_of(rank).write(rank_file(folder / stem, rank))
        if name not in UNRUNNABLE and settings.num_npus > 1:
            system = {
                "roofline-enabled": int(name == DATA_PARALLEL_STEP),
                "peak-perf": NOMINAL_OPS_PER_SECOND / 1e12,
                "local-mem-bw": NOMINAL_BYTES_PER_SECOND / 1e9,
            }
            write_bundle(folder / stem, settings.num_npus, system, has_groups=False)
    prefixes = FrozenDict({name: folder / stem for name, (stem, _) in plans.items()})
    warn_of_leftovers(prefixes.values(), range(settings.num_npus))
    return prefixes


def _plan(name: str, settings: Settings) -> dict[str, _Plan]:
    """Maps an example's own name to the stem of its files and the function that builds a rank's trace."""
    if name in ADDED and settings.num_npus < 2:
        raise InputError(f"{name} needs two NPUs or more")
    if name == SEND_RECEIVE:
        return {name: (name, lambda rank: send_receive(settings, rank).build())}
    if name == DATA_PARALLEL_STEP:
        try:
            step = data_parallel_step(settings).build()
        except InputError:
            raise InputError(
                f"{name} would have a node with more operations or bytes than a trace can hold: "
                "lower hidden_size, batch_size or element_size"
            ) from None
        return {name: (name, lambda _rank: step)}
    for example in UPSTREAM:
        if name == example.name or (example.collective is not None and name == example.collective.name):
            return {example.name: (example.prefix(settings), partial(example.trace, settings))}
    close = difflib.get_close_matches(name, EXAMPLE_NAMES, n=1)
    hint = f"did you mean {close[0]}?" if close else f"there are {', '.join(EXAMPLE_NAMES)}"
    raise InputError(f"there is no example {name!r}; {hint}")


def _dimensions(dialect: str | None, num_dims: int | None) -> int | None:
    if dialect not in (None, "classic", "current"):
        raise InputError(f"the dialect must be classic or current, not {dialect!r}")
    if num_dims is None:
        return _CLASSIC_DIMS if dialect == "classic" else None
    if dialect == "current":
        raise InputError("the current dialect has no num_dims: leave it out, or choose the classic dialect")
    return whole_number("num_dims", num_dims, 1, MAX_DIMS)


def whole_number(name: str, value: int, least: int, most: int) -> int:
    if not hasattr(value, "__index__") or not least <= value <= most:
        raise InputError(f"{name} must be a whole number from {least} to {most:,}, not {value!r}")
    return operator.index(value)
