"""Runs the checks that need only one rank's file."""

from pathlib import Path

import numpy as np

from roofbench._base.files import file_errors
from roofbench.chakra._check.attributes import read_numbers
from roofbench.chakra._check.checker import RankChecker
from roofbench.chakra._check.communication import (
    check_collectives,
    check_ending,
    check_messages,
    check_placement,
)
from roofbench.chakra._check.computation import (
    NO_STATISTICS,
    check_compute,
    check_memory,
    check_types,
    run_notes,
)
from roofbench.chakra._check.groups import GroupFile, Groups, declared_groups
from roofbench.chakra._check.repeats import repeating_nodes, without_repeats
from roofbench.chakra._check.structure import check_structure
from roofbench.chakra._check.summary import Action, RankSummary, Slot
from roofbench.chakra._encode import join_records
from roofbench.chakra._graph import Indices
from roofbench.chakra._identify import Content, identify
from roofbench.chakra._kinds import NodeType
from roofbench.chakra._ranks import prefix_name
from roofbench.chakra._records import SAMPLE_BYTES
from roofbench.chakra._trace import read, records_of

# These describe a link of ASTRA-sim's example network. Only the order of events depends on them.
_LATENCY_NS, _BYTES_PER_NS = 500.0, 50.0


def open_rank(file: Path, rank: int, *, roofline: bool, for_repair: bool = False) -> RankChecker:
    """Reads a trace as the simulator would, or else as it is to be repaired. A damaged one raises
    InputError."""
    checker = _in_any_form(file, rank, roofline)
    settle_repeats(checker, for_repair=for_repair)
    return checker


def settle_repeats(checker: RankChecker, *, for_repair: bool) -> None:
    if len(positions := repeating_nodes(checker.trace)):
        checker.trace = without_repeats(checker.trace, positions, keeps_first=not for_repair)
        checker.report(
            "repeated-attribute",
            positions,
            "it has an attribute twice; the simulator and this check read the first, and all else the last",
            "keep only the last",
            warning=True,
            repair="kept the last of repeated attributes",
        )


def _in_any_form(file: Path, rank: int, roofline: bool) -> RankChecker:
    start = b""
    if file.is_file():
        with file_errors("read", file), file.open("rb") as stream:
            start = stream.read(SAMPLE_BYTES)
            headless = start + stream.read() if identify(start) is Content.NO_HEADER else None
        if headless is not None:
            checker = RankChecker(join_records([headless]), file, rank, roofline=roofline)
            checker.report(
                "missing-header",
                None,
                "the file starts with a node, which the simulator would take for the header and lose",
                "write a GlobalMetadata record first",
                repair="added a header",
            )
            return checker
    checker = RankChecker(read(file), file, rank, roofline=roofline)
    is_plain = records_of(checker.trace).data[:SAMPLE_BYTES].tobytes() == start
    if not is_plain or file.name != f"{prefix_name(file)}.{rank}.et":
        problem = (
            "the simulator reads only files named PREFIX.RANK.et"
            if is_plain
            else "the file is compressed, or JSON"
        )
        cure = "write a plain binary file named PREFIX.RANK.et"
        checker.report("file-form", None, problem, cure, repair="wrote a plain binary file")
    return checker


def process_groups(checker: RankChecker) -> Groups:
    metadata = checker.of_type(NodeType.METADATA_NODE)
    return declared_groups(dict.fromkeys(checker.trace.column("inputs.values", nodes=metadata).data))


def _declarations(checker: RankChecker, used: set[int], group_file: GroupFile) -> dict[int, Indices]:
    metadata = np.flatnonzero(checker.of_type(NodeType.METADATA_NODE))
    texts = checker.trace.column("inputs.values", nodes=metadata).data
    declaring: dict[int, list[int]] = {}
    for position, text in zip(metadata.tolist(), texts, strict=True):
        for number in used.intersection(declared_groups([text])):
            declaring.setdefault(number, []).append(position)
    return {number: np.array(nodes) for number, nodes in declaring.items() if number not in group_file.all()}


def check_rank(checker: RankChecker, group_file: GroupFile) -> RankSummary:
    """Adds the rank's faults and repairs to `checker`, and returns what the checks across ranks need."""
    count = len(checker.ids)
    graph, is_valid = check_structure(checker)
    on_cpu = read_numbers(checker, "is_cpu_op", np.ones(count, bool)).values != 0
    check_memory(checker)
    nanoseconds, empty = check_compute(checker, on_cpu)
    skipped = check_types(checker, empty)
    communicating, sizes = check_placement(checker, on_cpu)
    messages = check_messages(checker, communicating, sizes)
    collectives = check_collectives(checker, communicating, sizes, process_groups(checker), group_file)

    if NO_STATISTICS in (notes := run_notes(checker, on_cpu, graph, nanoseconds)):
        check_ending(checker, graph, messages)

    slots, actions = np.full(count, Slot.COMM, np.uint8), np.full(count, Action.TIMED, np.uint8)
    slots[checker.of_type(NodeType.COMP_NODE)] = Slot.GPU
    slots[on_cpu & ~communicating] = Slot.CPU
    slots[messages.nodes[~messages.sending]] = Slot.NONE
    actions[skipped] = Action.SKIPPED
    actions[messages.nodes] = np.where(messages.sending, Action.SEND, Action.RECEIVE)
    for group, listed in collectives.items():
        actions[listed.nodes] = Action.TIMED if group.loose else Action.COLLECTIVE
    on_network = np.flatnonzero(actions >= Action.SEND)
    nanoseconds[on_network] = _LATENCY_NS + sizes.values[on_network] / _BYTES_PER_NS
    understood = len(messages.nodes) + sum(len(listed.nodes) for listed in collectives.values())
    return RankSummary(
        checker.rank,
        checker.file,
        checker.ids,
        graph,
        slots,
        actions,
        nanoseconds,
        messages,
        collectives,
        _declarations(checker, {group.number for group in collectives}, group_file),
        channels=np.zeros(count, np.int32),
        signatures=np.zeros(count, np.int32),
        notes=notes,
        communicates=bool(communicating.any()),
        can_simulate=is_valid and understood == np.count_nonzero(communicating),
    )
