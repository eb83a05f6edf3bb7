"""Pairs sends with receives, and the collectives of a group's members, regardless of their order."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from roofbench.chakra._check.findings import Fault, Severity
from roofbench.chakra._check.summary import COLLECTIVE_NAMES, Group, RankSummary, label_rows
from roofbench.chakra._graph import Indices


def pair(summaries: Sequence[RankSummary], rank_count: int) -> tuple[list[Fault], list[int]]:
    """Fills in the `channels` and `signatures` of every rank. Missing ranks cause no faults here.

    Returns the faults, and each channel's number of members, which is 0 for a channel of messages.
    """
    member_counts: list[int] = []
    faults = list(_pair_messages(summaries, rank_count, member_counts))
    by_rank = {summary.rank: summary for summary in summaries}
    for group in dict.fromkeys(group for summary in summaries for group in summary.collectives):
        members = [by_rank[rank] for rank in group.members or by_rank if rank in by_rank]
        if group.members and group.members[-1] >= rank_count:
            user = next(summary for summary in members if group in summary.collectives)
            message = f"{group} includes rank {group.members[-1]}, but the last rank is {rank_count - 1}"
            cure = "add the files of the other ranks, or correct the group"
            faults.append(
                Fault("missing-rank", user.file, message, cure, user.ids[user.collectives[group].nodes[:1]])
            )
        faults += _pair_collectives(group, members, channel=len(member_counts))
        member_counts.append(len(members))
    return [fault for fault in faults if len(fault)], member_counts


def _occurrences(labels: Indices) -> Indices:
    """Counts, for each label, the equal ones that come before it."""
    order = np.argsort(labels, kind="stable")
    counts = np.bincount(labels)
    earlier = np.empty(len(labels), np.int64)
    earlier[order] = np.arange(len(labels)) - np.repeat(np.cumsum(counts) - counts, counts)
    return earlier


def _pair_messages(
    summaries: Sequence[RankSummary], rank_count: int, member_counts: list[int]
) -> Iterator[Fault]:
    counts = [len(summary.messages.nodes) for summary in summaries]
    ranks = [summary.rank for summary in summaries]
    own = np.repeat(ranks, counts)
    sending, peers, tags, sizes = (
        np.concatenate([getattr(summary.messages, name) for summary in summaries])
        for name in ("sending", "peers", "tags", "sizes")
    )
    route = (np.where(sending, own, peers), np.where(sending, peers, own), tags)
    # The analytical back end counts the size as part of a message's address.
    channels, channel_count = label_rows(*route, sizes)
    member_counts.extend([0] * channel_count)
    sides = 2 * channels + sending
    partners = np.bincount(sides, minlength=2 * channel_count)[sides ^ 1]
    unmatched = (_occurrences(sides) >= partners) & np.isin(peers, ranks)
    other_sizes = _sizes_at_other_end(unmatched, route, sending, sizes)

    for summary, end, count in zip(summaries, np.cumsum(counts), counts, strict=True):
        part = slice(end - count, end)
        summary.channels[summary.messages.nodes] = channels[part]
        yield from _message_faults(summary, unmatched[part], other_sizes[part], rank_count)


def _sizes_at_other_end(
    unmatched: NDArray[np.bool_], route: Sequence[Indices], sending: NDArray[np.bool_], sizes: Indices
) -> Indices:
    """Gives each unmatched message the size of an unmatched one at the other end of its route, or -1."""
    routes, route_count = label_rows(*(column[unmatched] for column in route))
    sides = 2 * routes + sending[unmatched]
    by_side = np.full(2 * route_count, -1)
    by_side[sides] = sizes[unmatched]
    found = np.full(len(sizes), -1)
    found[unmatched] = by_side[sides ^ 1]
    return found


def _message_faults(
    summary: RankSummary, unmatched: NDArray[np.bool_], other_sizes: Indices, rank_count: int
) -> Iterator[Fault]:
    messages = summary.messages

    def fault(code: str, chosen: NDArray[np.bool_], message: str, cure: str) -> Fault:
        columns = {"peer": messages.peers, "tag": messages.tags, "size": messages.sizes, "other": other_sizes}
        details = {name: column[chosen] for name, column in columns.items()}
        nodes = summary.ids[messages.nodes[chosen]]
        return Fault(code, summary.file, message, cure, nodes, details | {"last": rank_count - 1})

    yield fault(
        "unknown-peer",
        messages.peers >= rank_count,
        "its peer is rank {peer}, but the last rank is {last}",
        "add the files of the other ranks, or correct comm_src or comm_dst",
    )
    lost = fault(
        "unmatched-send",
        unmatched & messages.sending & (other_sizes < 0),
        "rank {peer} has no receive for this send of {size:,} bytes with tag {tag}",
        "add a receive with the same comm_src, comm_dst, comm_tag and comm_size, or remove the send",
    )
    yield replace(lost, severity=Severity.WARNING)  # A send waits for nothing, so the simulator finishes.
    yield fault(
        "unmatched-receive",
        unmatched & ~messages.sending & (other_sizes < 0),
        "it waits for ever: rank {peer} has no send for this receive of {size:,} bytes with tag {tag}",
        "add a send with the same comm_src, comm_dst, comm_tag and comm_size, or remove the receive",
    )
    yield fault(
        "message-size",
        unmatched & (other_sizes >= 0),
        "the message with tag {tag} has {size:,} bytes here but {other:,} on rank {peer}, so it never ends",
        "give the send and the receive the same comm_size",
    )


def _pair_collectives(group: Group, members: Sequence[RankSummary], channel: int) -> Iterator[Fault]:
    users = [summary for summary in members if group in summary.collectives]
    lists = [summary.collectives[group] for summary in users]
    labels, count = label_rows(
        np.concatenate([listed.types for listed in lists]), np.concatenate([listed.sizes for listed in lists])
    )
    pieces = np.split(labels, np.cumsum([len(listed.nodes) for listed in lists])[:-1])
    signatures = {summary.rank: piece for summary, piece in zip(users, pieces, strict=True)}
    for summary, listed in zip(users, lists, strict=True):
        summary.channels[listed.nodes] = channel
        summary.signatures[listed.nodes] = signatures[summary.rank]

    # Find the rank that has each signature least often.
    fewest, rarest_on = np.full(count, len(labels) + 1), np.zeros(count, np.int64)
    for position, summary in enumerate(members):
        held = np.bincount(signatures.get(summary.rank, labels[:0]), minlength=count)
        rarest_on[held < fewest] = position
        np.minimum(fewest, held, out=fewest)
    totals = np.bincount(labels)
    if (totals == fewest * len(members)).all():
        return

    surplus = {rank: np.flatnonzero(_occurrences(own) >= fewest[own]) for rank, own in signatures.items()}
    lacking = np.array(
        [_describe_lack(summary, group, surplus.get(summary.rank)) for summary in members], dtype=object
    )
    blamed = [summary for summary in users if len(surplus[summary.rank])]
    # The rank that differs from most of the others is the likeliest to be wrong, so it comes first.
    for summary in sorted(blamed, key=lambda one: totals[signatures[one.rank][surplus[one.rank]]].min()):
        listed, extra = summary.collectives[group], surplus[summary.rank]
        yield Fault(
            "collective-mismatch",
            summary.file,
            f"this {{kind}} of {{size:,}} bytes in {group} has no partner on {{lacking}}",
            "give every member of the group the same collectives, with the same comm_type, comm_size "
            "and involved_dim",
            summary.ids[listed.nodes[extra]],
            {
                "kind": COLLECTIVE_NAMES[listed.types[extra]],
                "size": listed.sizes[extra],
                "lacking": lacking[rarest_on[signatures[summary.rank][extra]]],
            },
            Severity.WARNING if group.loose else Severity.ERROR,
        )


def _describe_lack(summary: RankSummary, group: Group, surplus: Indices | None) -> str:
    if surplus is None or not len(surplus):
        return f"rank {summary.rank}"
    listed = summary.collectives[group]
    node = summary.ids[listed.nodes[surplus[0]]]
    return f"rank {summary.rank}, where node {node} ({listed.describe(surplus[0])}) has none either"
