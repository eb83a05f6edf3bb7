"""What `roofbench trace retime` prints."""

import json
import shlex

from rich.table import Table

from roofbench._base.documents import envelope, json_text
from roofbench._base.wording import counted
from roofbench._report.terminal import print_parts, text_table
from roofbench._roofline.model import model_to_document
from roofbench._roofline.units import format_seconds
from roofbench.chakra import RetimedRank, RetimeResult

_RANKS_SHOWN = 16


def retiming_json(result: RetimeResult) -> str:
    source = result.from_model and model_to_document(result.from_model)
    models = {"model": model_to_document(result.model), "from_model": source}
    return json_text(envelope("trace-retime", vars(result) | models))


def print_retiming(result: RetimeResult) -> None:
    pace = f"at each node's efficiency on {result.from_model.target}" if result.from_model else "at the roof"
    ranks = result.ranks
    retimed, uncovered = sum(r.retimed_nodes for r in ranks), sum(r.uncovered_nodes for r in ranks)
    counts = f"Nodes: {retimed:,} retimed, {uncovered:,} uncovered and left as recorded"
    if dropped := sum(rank.dropped_nodes for rank in ranks):
        counts += f", {dropped:,} dropped"
    keys = json.dumps(result.system)[1:-1]
    print_parts(
        f"Retimed for {result.model.target}, {pace}",
        f"{counts}.",
        *result.notes,
        "",
        *_times(ranks),
        "",
        f"No simulation finishes before {format_seconds(result.finish_lower_bound_seconds)}. That bound "
        f"leaves "
        "out communication and contention, which can take several times as long.",
        *_host_time(ranks),
        *_rounding(ranks),
        f"Wrote {result.prefix}.RANK.et for {counted(len(ranks), 'rank')}.",
        f"Wrote {result.system_file}, with the peak of {result.precision}: {keys}",
        f"To simulate it, on a stand-in network: sh {shlex.quote(str(result.run_script))}",
    )


def _times(ranks: tuple[RetimedRank, ...]) -> list[str | Table]:
    slowest = sorted(ranks, key=lambda rank: -rank.finish_lower_bound_seconds)[:_RANKS_SHOWN]
    rows = [
        [
            str(rank.rank),
            *map(_time, (rank.compute_seconds_before, rank.compute_seconds_after)),
            *map(_time, (rank.critical_path_seconds_before, rank.critical_path_seconds_after)),
            _time(rank.finish_lower_bound_seconds),
        ]
        for rank in sorted(slowest, key=lambda rank: rank.rank)
    ]
    table = text_table(
        ["rank", "compute before", "after", "critical path before", "after", "finish at least"], rows
    )
    more = f"These are the {len(rows)} ranks with the latest bounds; --json has every rank."
    return [table, more] if len(rows) < len(ranks) else [table]


def _host_time(ranks: tuple[RetimedRank, ...]) -> list[str]:
    if not (longest := max(rank.cpu_seconds for rank in ranks)):
        return []
    return [
        f"The CPU nodes take up to {format_seconds(longest)} a rank beside that; --cpu drop removes them."
    ]


def _rounding(ranks: tuple[RetimedRank, ...]) -> list[str]:
    exact, whole = sum(r.compute_seconds_after for r in ranks), sum(r.compute_seconds_rounded for r in ranks)
    if not exact:
        return []
    zeros = sum(rank.nodes_rounded_to_zero for rank in ranks)
    return [
        f"Whole microseconds change the compute time by {whole / exact - 1:+z.2%}"
        + f", and make {zeros:,} of the durations zero" * bool(zeros)
        + ". Roofline mode works in nanoseconds."
    ]


def _time(seconds: float | None) -> str:
    return "-" if seconds is None else format_seconds(seconds)
