"""`roofbench trace generate`."""

from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from roofbench._base.documents import envelope, json_text
from roofbench._report.messages import printable, say


def _number(name: str, description: str, **settings: Any) -> Any:
    """Chakra's generator spells its options with underscores, and the rest of roofbench with hyphens."""
    return typer.Option(f"--{name}", f"--{name.replace('_', '-')}", metavar="N", help=description, **settings)


def _list_examples(wanted: bool) -> None:
    if wanted:
        from roofbench.chakra._generate import EXAMPLE_NAMES

        print(*EXAMPLE_NAMES, sep="\n")
        raise typer.Exit


def generate(
    examples: Annotated[
        list[str] | None,
        typer.Argument(metavar="EXAMPLE", help="Default: the fourteen of Chakra's own generator."),
    ] = None,
    output: Annotated[Path, typer.Option("--output", "-o", metavar="DIR", help="Where to write.")] = Path(),
    dialect: Annotated[
        Literal["classic", "current"] | None,
        typer.Option(help="Chakra's generator of before February 2024, or of today. Default: current."),
    ] = None,
    num_npus: Annotated[int, _number("num_npus", "NPUs; each gets a file.")] = 64,
    num_dims: Annotated[
        int | None,
        _number("num_dims", "Network dimensions. Implies the classic dialect, whose default is 2."),
    ] = None,
    default_runtime: Annotated[int, _number("default_runtime", "Microseconds of a compute node.")] = 5,
    default_tensor_size: Annotated[int, _number("default_tensor_size", "Bytes of a load or store.")] = 1024,
    default_comm_size: Annotated[
        int, _number("default_comm_size", "Bytes of a collective or message.")
    ] = 65536,
    num_layers: Annotated[int, _number("num_layers", "data_parallel_step: dense layers.")] = 4,
    hidden_size: Annotated[int, _number("hidden_size", "data_parallel_step: a layer's width.")] = 4096,
    batch_size: Annotated[int, _number("batch_size", "data_parallel_step: samples on each NPU.")] = 2048,
    element_size: Annotated[int, _number("element_size", "data_parallel_step: bytes of an element.")] = 2,
    _list: Annotated[
        bool, typer.Option("--list", callback=_list_examples, is_eager=True, help="Name the examples.")
    ] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
) -> None:
    """Write example workloads for ASTRA-sim.

    Name send_recv or data_parallel_step to get those two, which Chakra's generator lacks.
    `sh PREFIX.run.sh` simulates an example, with the system, network and memory files beside it.
    """
    from roofbench import chakra
    from roofbench.chakra._generate import UNRUNNABLE

    if dialect == "current" and num_dims is not None:
        raise typer.BadParameter("the current dialect has no dimensions", param_hint="--num_dims")
    prefixes = chakra.generate(
        output,
        examples or None,
        dialect=dialect,
        num_npus=num_npus,
        num_dims=num_dims,
        default_runtime=default_runtime,
        default_tensor_size=default_tensor_size,
        default_comm_size=default_comm_size,
        num_layers=num_layers,
        hidden_size=hidden_size,
        batch_size=batch_size,
        element_size=element_size,
    )
    if as_json:
        print(json_text(envelope("trace-generate", {"num_npus": num_npus, "prefixes": prefixes})), end="")
    else:
        for prefix in prefixes.values():
            print(printable(f"{prefix}.{{0..{num_npus - 1}}}.et"))
        for name in filter(UNRUNNABLE.__contains__, prefixes):
            say(f"ASTRA-sim cannot run {name}: {UNRUNNABLE[name]}")
        if any(name.startswith("one_remote_mem") for name in prefixes):
            say("with remote memory, ASTRA-sim prints finish times but no statistics")
        if num_npus == 1:
            say("ASTRA-sim needs two NPUs or more")
