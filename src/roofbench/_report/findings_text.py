"""A check's findings and a fix's changes, for the terminal and as JSON."""

from collections.abc import Iterator
from dataclasses import replace

from roofbench._base.documents import json_line, json_stream
from roofbench._base.files import path_text
from roofbench._base.wording import counted
from roofbench._report.messages import printable
from roofbench.chakra import Change, CheckResult, FixResult
from roofbench.chakra._check.findings import grouped

_SHOWN_OF_A_KIND = 3


def check_lines(result: CheckResult) -> Iterator[str]:
    kinds = grouped(result.findings, "severity", "code", "cure", "fixable")
    for (severity, code, cure, fixable), found in kinds.items():
        file_count = len(grouped(found, "file"))
        extent = f", {len(found):,} times in {counted(file_count, 'file')}" if len(found) > 1 else ""
        yield f"{severity}: {code}{extent}"
        for finding in found[:_SHOWN_OF_A_KIND]:
            place = finding.file if finding.node is None else f"{finding.file}, node {finding.node}"
            yield printable(f"  {place}: {finding.message}")
        if len(found) > _SHOWN_OF_A_KIND:
            yield f"  and {len(found) - _SHOWN_OF_A_KIND:,} more, which --json lists"
        yield printable(f"  cure: {cure}") + (" (--fix does this)" if fixable else "")
        yield ""
    yield from result.notes
    if result.comm_groups is not None:
        yield printable(f"Groups are from {result.comm_groups}: give it to --comm-group-configuration.")
    yield (
        f"{'Passed' if result.ok else 'Failed'}{' for roofline mode' if result.roofline else ''}: "
        f"{counted(len(result.files), 'file')}, {counted(result.node_count, 'node')}, "
        f"{counted(len(result.errors), 'error')}, {counted(len(result.warnings), 'warning')}."
    )


def fix_lines(result: FixResult) -> Iterator[str]:
    by_description: dict[str, list[Change]] = {}
    for change in result.changes:
        by_description.setdefault(change.description, []).append(change)
    for description, changes in by_description.items():
        files = changes[0].file.name if len(changes) == 1 else f"{len(changes):,} files"
        yield printable(f"fixed: {description} ({sum(change.count for change in changes):,} in {files})")
    if not result.changes:
        yield "There was nothing to fix."
    yield printable(f"Wrote {result.prefix}.RANK.et for {counted(len(result.remaining.files), 'rank')}.")
    yield ""
    yield from check_lines(result.remaining)


def json_pieces(result: CheckResult, fixed: FixResult | None = None) -> Iterator[str]:
    """One document, a finding to a line, which is never whole in memory."""
    summary: dict[str, object] = {
        "ok": result.ok,
        "roofline": result.roofline,
        "files": result.files,
        "node_count": result.node_count,
        "comm_groups": result.comm_groups,
        "counts": result.counts,
        "notes": result.notes,
    }
    if fixed is not None:
        summary |= {"prefix": fixed.prefix, "changes": fixed.changes}
    findings = (
        finding if finding.message.isascii() else replace(finding, message=path_text(finding.message))
        for finding in result.findings
    )
    return json_stream("trace-check", summary, "findings", map(json_line, findings))
