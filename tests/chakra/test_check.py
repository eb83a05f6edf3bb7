import dataclasses
import graphlib
import gzip
import json
import pickle

import numpy as np
import pytest

import roofbench as rb
from roofbench.chakra import NodeType, Trace, TraceBuilder, _schema
from roofbench.chakra._builder import make_attribute
from roofbench.chakra._kinds import PORTABLE_KINDS

COMPUTE, SEND, RECEIVE, COLLECTIVE = 4, 5, 6, 7


def node(node_id, node_type=COMPUTE, data=(), ctrl=(), values=None, **attributes):
    """An attribute is its value in the portable kind, or (kind, value)."""
    made = _schema.Node(id=node_id, type=node_type, data_deps=data, ctrl_deps=ctrl)
    if values is not None:
        made.inputs.values = values
    for name, value in attributes.items():
        kind, value = value if isinstance(value, tuple) else (PORTABLE_KINDS[name], value)
        made.attr.append(make_attribute(name, kind, value))
    return made


def collective(node_id, size=64, **fields):
    return node(node_id, COLLECTIVE, **{"comm_type": 0, "comm_size": size} | fields)


def send(node_id, peer, size=64, **fields):
    return node(node_id, SEND, **{"comm_dst": peer, "comm_size": size, "comm_tag": 0} | fields)


def receive(node_id, peer, size=64, **fields):
    return node(node_id, RECEIVE, **{"comm_src": peer, "comm_size": size, "comm_tag": 0} | fields)


@pytest.fixture
def workload(tmp_path):
    def write(*ranks, groups=None):
        for rank, nodes in enumerate(ranks):
            if nodes is not None:
                Trace.from_nodes(nodes).write(tmp_path / f"w.{rank}.et")
        if groups is not None:
            (tmp_path / "w.json").write_text(json.dumps(groups))
        return tmp_path / "w"

    return write


def brief(findings):
    return [(found.code, int(found.file.name.split(".")[1]), found.node) for found in findings]


def errors(prefix, **options):
    return brief(rb.chakra.check(prefix, **options).errors)


def process_groups(node_id, groups, **fields):
    text = json.dumps([{"pg_name": name, "ranks": ranks, "group_size": 2} for name, ranks in groups.items()])
    return node(node_id, NodeType.METADATA_NODE, values=f"['{text}']", **fields)


SIZED = {"num_ops": 5, "tensor_size": 5}
# Rank 0's nodes beside a sound rank 1; then the findings as (code, node, is an error, is fixable).
WITHIN_A_RANK = {
    "forward and unsorted": ([node(9, data=[2], **SIZED), node(2, ctrl=[0], **SIZED), node(0, **SIZED)], []),
    "absent": (
        [node(1, data=[7], **SIZED), node(2, ctrl=[1, 8], **SIZED)],
        [("absent-dependency", 1, True, True), ("absent-dependency", 2, True, True)],
    ),
    "itself": (
        [node(1, data=[1], **SIZED)],
        [("self-dependency", 1, True, True), ("unreachable", 1, True, True)],
    ),
    "control cycle": (
        [node(1, ctrl=[2], **SIZED), node(2, data=[1], **SIZED), node(3, ctrl=[2], **SIZED)],
        [("cycle", 1, True, True), ("unreachable", 1, True, True)],
    ),
    "data cycle": (
        [
            node(0, **SIZED),
            node(1, data=[0, 3], **SIZED),
            node(2, data=[1], **SIZED),
            node(3, data=[2], **SIZED),
        ],
        [("cycle", 1, True, False), ("unreachable", 1, True, False)],
    ),
    "repeated id": ([node(2**64 - 1, **SIZED)] * 2, [("duplicate-id", 2**64 - 1, True, True)]),
    "ambiguous id": (
        [node(1, **SIZED), node(1, **SIZED), node(2, data=[1], **SIZED)],
        [("duplicate-id", 1, True, False)],
    ),
    "other integers": (
        [node(1, num_ops=("uint64", 5), tensor_size=("sint32", 5), is_cpu_op=("int32", 0))],
        [("non-portable-kind", 1, False, True)] * 2,
    ),
    "reals": ([node(1, num_ops=("double", 1e9), tensor_size=5)], [("wrong-kind", 1, True, True)]),
    "real that rounds to 0": (
        [node(1, num_ops=("float", 0.25), tensor_size=5)],
        [("wrong-kind", 1, True, True), ("roofline-zero-ops", 1, True, True)],
    ),
    "no numbers": (
        [node(1, num_ops=("string", "5"), tensor_size=("double", float("nan"))), node(2, **SIZED)],
        [("wrong-kind", 1, True, False)] * 2,
    ),
    "negative": ([node(1, num_ops=-1, tensor_size=2**63)], [("bad-value", 1, True, False)] * 2),
    "unsized": ([node(1)], [("roofline-missing", 1, True, False)] * 2),
    "no operations": ([node(1, num_ops=0, tensor_size=5)], [("roofline-zero-ops", 1, True, True)]),
    "no bytes in a leaf": (
        [node(1, **SIZED), node(2, data=[1], num_ops=5, tensor_size=0)],
        [("roofline-zero-size", 2, False, True)],
    ),
    "no bytes in the root": (
        [node(1, num_ops=5, tensor_size=0), node(2, data=[1], **SIZED)],
        [("silent-stop", 1, True, True), ("roofline-zero-size", 1, False, True)],
    ),
    "metadata beside work": (
        [node(1, 1), node(2, **SIZED), node(3, data=[1], **SIZED)],
        [("metadata-node", 1, False, True)],
    ),
    "metadata as the root": (
        [node(1, 1), node(2, data=[1], **SIZED)],
        [("silent-stop", 1, True, True), ("metadata-node", 1, False, True)],
    ),
    "no type within a chain": (
        [node(1, **SIZED), node(2, 0, data=[1]), node(3, data=[2], **SIZED)],
        [("silent-stop", 2, True, True), ("invalid-node", 2, False, True)],
    ),
    "only metadata": ([node(1, 1), node(2, 1, data=[1])], [("nothing-to-run", 1, True, False)]),
    "nothing": ([], [("empty", None, True, True)]),
    "unknown type": ([node(1, 8)], [("unknown-type", 1, True, False)]),
    "load": ([node(1, NodeType.MEM_LOAD_NODE)], [("missing-attribute", 1, True, False)]),
    "CPU": ([node(1, is_cpu_op=True), node(2, is_cpu_op=True)], [("roofline-cpu", 1, False, False)]),
    "bare collective": ([node(1, COLLECTIVE)], [("missing-attribute", 1, True, False)] * 2),
    "reduce": (
        [collective(1, comm_type=1), collective(2, comm_type=99)],
        [("unsupported-collective", 1, True, False), ("unsupported-collective", 2, True, False)],
    ),
    "group by a word": ([collective(1, pg_name="tp{0}")], [("unknown-group", 1, True, False)]),
    "group without a file": ([collective(1, pg_name="3")], [("unknown-group", 1, True, False)]),
    "dimension as a scalar": ([collective(1, involved_dim=("bool", True))], [("wrong-kind", 1, True, False)]),
    "peer beyond the last": ([send(1, 2)], [("unknown-peer", 1, True, False)]),
    "peer beyond int32": (
        [send(1, ("int64", 2**31))],
        [("bad-value", 1, True, False)],
    ),
}


@pytest.mark.parametrize("case", WITHIN_A_RANK)
def test_faults_within_a_rank_are_found_and_the_fixable_ones_mended(workload, tmp_path, case):
    nodes, expected = WITHIN_A_RANK[case]
    prefix = workload(nodes, [node(1, **SIZED)])
    findings = rb.chakra.check(prefix, roofline=True).findings
    assert [
        (found.code, found.node, found.severity == "error", found.fixable) for found in findings
    ] == expected
    assert all(found.file == tmp_path / "w.0.et" and found.message and found.cure for found in findings)

    remaining = rb.chakra.fix(prefix, tmp_path / "out", roofline=True).remaining.findings
    lasting = [code for code, _, _, fixable in expected if not fixable]
    assert [found.code for found in remaining] == lasting


def test_roofline_faults_count_only_in_roofline_mode(workload):
    prefix = workload([node(1), node(2, num_ops=0, tensor_size=0)], [node(1, num_ops=("double", 2.0))])
    assert errors(prefix) == []
    assert "retime" in rb.chakra.check(prefix, roofline=True).errors[0].cure


def test_mended_values(workload, tmp_path):
    nodes = [
        node(1, num_ops=("double", 2.6), tensor_size=("int64", 7), ctrl=[9, 2], note=("string", "kept")),
        node(2, data=[1], num_ops=0, tensor_size=0),
        collective(3, ("uint64", 64), ctrl=[2], pg_name=("int32", 0), involved_dim=("int64_list", [1, 2])),
        collective(3, is_cpu_op=("int32", 1)),
    ]
    result = rb.chakra.fix(workload(nodes, nodes), tmp_path / "out", roofline=True)
    assert list(result.remaining.findings) == []
    assert list(rb.chakra.read(f"{result.prefix}.1.et")) == [
        node(1, num_ops=3, tensor_size=7, note=("string", "kept")),
        node(2, data=[1], num_ops=1, tensor_size=1),
        collective(3, ctrl=[2], pg_name="0", involved_dim=[True, True]),
        collective(4, is_cpu_op=False),
    ]


def test_a_launch_on_the_host_becomes_compute_so_that_traffic_counts_once(workload, tmp_path):
    nodes = [
        node(1, COLLECTIVE, is_cpu_op=True),
        collective(2, is_cpu_op=True, rf_id=("int64", 4)),
        collective(3, data=[1]),
    ]
    prefix = workload(nodes, nodes)
    assert errors(prefix) == [("cpu-communication", rank, node_id) for rank in (0, 1) for node_id in (1, 2)]
    result = rb.chakra.fix(prefix, tmp_path / "out")
    assert rb.chakra.read(f"{result.prefix}.0.et").column("type").tolist() == [COMPUTE, COMPUTE, COLLECTIVE]
    assert result.remaining.ok


PAIRS = {"1": [0, 1], "2": [1, 0]}
ACROSS_RANKS = {
    "exchange": ([[send(1, 1), receive(2, 1, data=[1])], [send(1, 0), receive(2, 0, data=[1])]], []),
    "receives first": ([[receive(1, 1), send(2, 1)], [receive(1, 0), send(2, 0)]], []),
    "one receive too many": ([[send(1, 1)], [receive(1, 0), receive(2, 0)]], [("unmatched-receive", 1, 2)]),
    "tags": (
        [[send(1, 1, comm_tag=5), receive(2, 1)], [receive(2, 0), receive(4, 0, comm_tag=5)]],
        [("unmatched-receive", 0, 2), ("unmatched-receive", 1, 2)],
    ),
    "sizes": ([[send(1, 1, 32)], [receive(2, 0)]], [("message-size", 0, 1), ("message-size", 1, 2)]),
    "another's send": ([[send(1, 1, comm_src=1)], [receive(2, 0, comm_dst=1)]], [("wrong-rank", 0, 1)]),
    "each receives before it sends": (
        [
            [receive(1, 1), send(2, 1, data=[1]), send(3, 2, data=[1])],
            [receive(1, 0), send(2, 0, ctrl=[1])],
            [receive(1, 0)],
        ],
        [("deadlock", 0, 1), ("deadlock", 1, 1)],
    ),
    "a receive waits for its own send": (
        [[receive(1, 0), send(2, 0, data=[1])], [node(1)]],
        [("deadlock", 0, 1)],
    ),
    "a collective holds up a send": (
        [[collective(1), send(2, 1)], [receive(1, 0), collective(2, data=[1])]],
        [("deadlock", 0, 1), ("deadlock", 1, 1)],
    ),
    "the send goes first": ([[send(1, 1), collective(2)], [receive(1, 0), collective(2, data=[1])]], []),
    "a rank lacks a collective": (
        [[collective(1), collective(2)], [collective(1)]],
        [("collective-mismatch", 0, 2)],
    ),
    "the odd rank comes first": (
        [[collective(1)], [collective(1)], [collective(1, 32)]],
        [("collective-mismatch", rank, 1) for rank in (2, 0, 1)],
    ),
    "types": (
        [[collective(1)], [collective(1, comm_type=2)]],
        [("collective-mismatch", 0, 1), ("collective-mismatch", 1, 1)],
    ),
    "opposite chains": (
        [[collective(1), collective(2, 32, data=[1])], [collective(1, data=[2]), collective(2, 32)]],
        [("collective-order", 0, 1), ("collective-order", 1, 2)],
    ),
    "opposite ids": (
        [[collective(1), collective(2, 32)], [collective(2), collective(1, 32)]],
        [("collective-order", 0, 1), ("collective-order", 1, 1)],
    ),
    "opposite places in the files": (
        [[collective(1), collective(2, 32)], [collective(2, 32), collective(1)]],
        [],
    ),
    "opposite ids, but one chain": (
        [[collective(1), collective(2, 32, data=[1])], [collective(2), collective(1, 32, data=[2])]],
        [],
    ),
    "opposite groups": (
        [[collective(1, pg_name=a), collective(2, pg_name=b)] for a, b in ("12", "21")],
        [("collective-order", 0, 1), ("collective-order", 1, 1)],
    ),
    "two names of all ranks": ([[collective(1, pg_name="0")], [collective(1, involved_dim=[True])]], []),
    "a group leaves others out": ([[collective(1, pg_name="1")]] * 2 + [[node(1)]], []),
    "an outsider": ([[collective(1, pg_name="1")]] * 3, [("not-in-group", 2, 1)]),
    "all-gather of nothing": (
        [[collective(1, 0, comm_type=2)]] * 2,
        [("zero-size", 0, 1), ("zero-size", 1, 1)],
    ),
    "a gap blames nobody else": (
        [[send(1, 1), collective(2)], None, [collective(2)]],
        [("missing-rank", 1, None)],
    ),
    "one rank that communicates": ([[collective(1)]], [("single-rank", 0, None)]),
    "a group beyond the last rank": (
        [[collective(1, pg_name="1")]],
        [("missing-rank", 0, 1), ("single-rank", 0, None)],
    ),
}


@pytest.mark.parametrize("case", ACROSS_RANKS)
def test_faults_across_ranks(workload, case):
    ranks, expected = ACROSS_RANKS[case]
    result = rb.chakra.check(workload(*ranks, groups=PAIRS))
    assert (brief(result.errors), brief(result.warnings)) == (expected, [])


def test_three_groups_in_a_circle(workload):
    ranks = [[collective(1, pg_name=a), collective(2, pg_name=b, data=[1])] for a, b in ("13", "21", "32")]
    found = rb.chakra.check(workload(*ranks, groups={"1": [0, 1], "2": [1, 2], "3": [2, 0]})).errors
    assert brief(found) == [("collective-order", rank, 1) for rank in range(3)]
    assert found[0].message == (
        "this all-reduce of 64 bytes in group 1 waits for rank 1, "
        "which is in node 1, the all-reduce of 64 bytes in group 2"
    )


def test_a_mismatch_names_the_node_at_the_other_end(workload):
    found = rb.chakra.check(workload([collective(1, 2048)], [collective(7, comm_type=6)])).errors
    assert found[0].message == (
        "this all-reduce of 2,048 bytes in the group of all ranks has no partner on rank 1, "
        "where node 7 (all-to-all of 64 bytes) has none either"
    )


def test_an_order_that_depends_on_the_network_is_a_warning(workload):
    """On rank 1 a message races a millisecond of compute, to release either collective."""
    slow = node(2)
    slow.duration_micros = 1000
    first = [send(1, 1), collective(2, data=[1]), collective(3, 32, data=[2])]
    second = [receive(1, 0), slow, collective(3, data=[1]), collective(4, 32, data=[2])]
    result = rb.chakra.check(workload(first, second))
    assert result.ok
    assert brief(result.warnings) == [("collective-order", 0, 2), ("collective-order", 1, 4)]


@pytest.mark.parametrize("loose", [{"comm_type": 5}, {"involved_dim": [True, False]}])
def test_collectives_whose_partners_are_unknown_only_warn(workload, loose):
    result = rb.chakra.check(workload([collective(1, **loose)], [collective(1, 32, **loose)]))
    assert (result.ok, result.counts) == (True, {"collective-mismatch": 2})


def test_a_pipeline_of_many_ranks_finishes(tmp_path):
    for rank in range(6):
        builder, latest = TraceBuilder(rank=rank), []
        for step in (1, 1, 1, -1, -1, -1):
            if 0 <= rank - step < 6:
                latest.append(builder.receive(rank - step, 4096))
            latest = [builder.compute(duration_micros=10 + rank, after=latest)]
            if 0 <= rank + step < 6:
                builder.send(rank + step, 4096, after=latest)
        builder.collective("all_reduce", 1 << 20, after=latest)
        builder.write(tmp_path / f"w.{rank}.et")
    assert list(rb.chakra.check(tmp_path / "w").findings) == []


def test_process_groups_come_from_metadata_and_the_fix_keeps_them(workload, tmp_path):
    declared = process_groups(0, {"0": [], "1": [0, 2], "2": []})
    member = [declared, node(1), collective(2, pg_name="1", data=[1]), collective(3, pg_name="2", data=[2])]
    prefix = workload(member, [declared, node(1), collective(3, pg_name="2", data=[1])], member)
    assert rb.chakra.check(prefix).counts == {"metadata-node": 3}
    result = rb.chakra.fix(prefix, tmp_path / "out")
    assert list(result.remaining.findings) == []
    assert json.loads(result.remaining.comm_groups.read_text()) == {"1": [0, 2], "2": [0, 1, 2]}


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("[[0, 1]]", "Expected `object`"),
        ('{"1": [0, "1"]}', "Expected `int`"),
        ('{"tp": [0, 1]}', "whole number"),
        ('{"1": [0, 0]}', "each of them once"),
        ("", "not a file of communicator groups"),
    ],
)
def test_a_bad_file_of_groups(workload, tmp_path, text, cause):
    prefix = workload(*[[collective(1, pg_name="1")]] * 2)
    (tmp_path / "w.json").write_text(text)
    with pytest.raises(rb.InputError, match=cause):
        rb.chakra.check(prefix, comm_groups=tmp_path / "w.json")
    result = rb.chakra.check(prefix)
    assert result.counts == {"unknown-group": 2, "unreadable": 1}
    assert cause in result.warnings[0].message


def test_a_named_file_of_groups(cli, workload, tmp_path):
    prefix = workload(*[[collective(1, pg_name="1")]] * 2, groups={"1": [5]})
    groups = tmp_path / "nonempty.json"
    groups.write_text('{\r\n "1": [0, 1]\r\n}\r\n', encoding="utf-8-sig")
    outcome = cli("trace", "check", prefix, "--comm-groups", groups)
    assert outcome.status == 0
    assert "warning: ignored-groups" in outcome.stdout


def test_group_zero_is_all_ranks_whatever_the_file_says(workload):
    ranks = [[collective(1, pg_name="1"), collective(2, pg_name="0")]] * 2
    result = rb.chakra.check(workload(*ranks, groups={"0": [0], "1": [0, 1]}))
    assert (result.ok, result.counts) == (True, {"ignored-groups": 1})


def test_files_that_the_simulator_cannot_read(workload, tmp_path):
    prefix = workload(*[[collective(1), node(2, data=[1])]] * 4)
    files = [tmp_path / f"w.{rank}.et" for rank in range(4)]
    sound = files[0].read_bytes()
    files[0].write_bytes(gzip.compress(sound))
    files[1].write_bytes(sound[8:])
    rb.chakra.read(files[2]).write(tmp_path / "text.json")
    (tmp_path / "text.json").replace(files[2])
    files[3].write_bytes(sound[:-1])
    codes = ["file-form", "missing-header", "file-form", "unreadable"]
    assert errors(prefix) == [(code, rank, None) for rank, code in enumerate(codes)]
    assert "cut off" in rb.chakra.check(prefix).errors[-1].message

    with pytest.raises(rb.InputError, match=r"w\.3\.et.*cut off"):
        rb.chakra.fix(prefix, tmp_path / "out")
    assert not list(tmp_path.glob("out/*"))
    result = rb.chakra.fix(prefix, tmp_path / "out", ranks=3)
    assert [file.read_bytes() for file in result.remaining.files] == [sound] * 3


def test_ranks_says_how_many_files_there_must_be(workload):
    prefix = workload([collective(1)], [collective(1)])
    (missing,) = rb.chakra.check(prefix, ranks=1000).findings
    assert (missing.file.name, missing.message[:32]) == ("w.2.et", "ranks 2 to 999 have no file, and")


def test_one_collected_rank_is_copied(workload, tmp_path):
    prefix = workload(None, None, None, [node(1), collective(2, data=[1])])
    result = rb.chakra.fix(prefix, tmp_path / "out", ranks=2)
    assert list(result.remaining.findings) == []
    assert [file.read_bytes() for file in result.remaining.files] == [(tmp_path / "w.3.et").read_bytes()] * 2
    assert [(change.code, change.count) for change in result.changes] == [("single-rank", 1)]


def test_a_rank_with_peers_is_not_copied(workload, tmp_path):
    with pytest.raises(rb.InputError, match="name its own peers"):
        rb.chakra.fix(workload([send(1, 1)]), tmp_path / "out", ranks=2)


def test_a_rank_with_peers_is_not_told_to_copy_itself(workload):
    assert rb.chakra.check(workload([send(1, 1)])).errors[-1].cure == "add the other ranks"


def test_the_fix_never_touches_its_inputs(cli, workload, tmp_path):
    prefix = workload([node(1, data=[5])], [node(1)])
    before = (tmp_path / "w.0.et").read_bytes()
    (tmp_path / "alias").symlink_to(tmp_path)
    (tmp_path / "links").mkdir()
    (tmp_path / "links/w.1.et").symlink_to(tmp_path / "w.0.et")
    for folder in (tmp_path, tmp_path / "alias"):
        outcome = cli("trace", "check", prefix, "--fix", "-o", folder)
        assert (outcome.status, "choose another folder" in outcome.stderr) == (1, True)
    assert cli("trace", "check", prefix, "--fix").status == 2
    assert cli("trace", "check", prefix, "-o", tmp_path / "out").status == 2

    outcome = cli("trace", "check", prefix, "--fix", "-o", tmp_path / "links")
    assert outcome.status == 0
    assert "fixed: dropped data_deps on absent nodes (1 in w.0.et)" in outcome.stdout
    assert (tmp_path / "w.0.et").read_bytes() == before


def test_many_findings_are_counted_and_all_are_in_json(cli, workload, tmp_path):
    prefix = workload(*[[node(index, data=[1000 + index]) for index in range(600)]] * 2)
    outcome = cli("trace", "check", prefix)
    lines = outcome.stdout.splitlines()
    assert (outcome.status, len(lines)) == (1, 9)
    assert lines[0] == "error: absent-dependency, 1,200 times in 2 files"
    assert lines[1] == f"  {prefix}.0.et, node 0: its data_deps name node 1000, which is not in the file"

    outcome = cli("trace", "check", prefix, "--json")
    document = json.loads(outcome.stdout)
    assert (outcome.status, document["ok"], document["counts"]) == (1, False, {"absent-dependency": 1200})
    last = rb.chakra.check(prefix).findings[-1]
    assert (len(document["findings"]), last.node) == (1200, 599)
    assert document["findings"][-1] == dataclasses.asdict(last) | {"file": f"{prefix}.1.et"}

    document = json.loads(cli("trace", "check", prefix, "--json", "--fix", "-o", tmp_path / "out").stdout)
    assert (document["ok"], document["findings"], document["changes"][1]["count"]) == (True, [], 600)


def test_a_name_from_the_trace_stays_text(cli, workload):
    outcome = cli("trace", "check", workload([collective(1, pg_name="\x1b[2J{x}")], [node(1)]))
    assert "\\x1b[2J{x}" in outcome.stdout


def test_results_are_immutable_and_picklable(workload):
    result = rb.chakra.check(workload([node(1, data=[2, 3])], [collective(1)]))
    assert pickle.loads(pickle.dumps(result)) == result
    assert result.findings[1:] == tuple(result.findings)[1:]
    with pytest.raises(dataclasses.FrozenInstanceError):
        result.findings[0].node = 2
    with pytest.raises(IndexError):
        result.findings[3]


def test_a_long_chain_that_points_forward(tmp_path):
    count = 50_000
    builder = TraceBuilder()
    builder.add_nodes(
        np.resize([COMPUTE, COLLECTIVE], count), after=np.arange(1, count + 1), comm_type=0, comm_size=8
    )
    builder.compute()
    for rank in (0, 1):
        builder.write(tmp_path / f"w.{rank}.et")
    assert list(rb.chakra.check(tmp_path / "w").findings) == []
    assert rb.chakra.check(tmp_path / "w", roofline=True).counts == {"roofline-missing": 2 * (count + 2)}


@pytest.mark.parametrize("roofline", [False, True])
def test_symbolic_tensor_graphs_llama_has_no_findings(corpus, roofline):
    result = rb.chakra.check(corpus / "chakra/stg/llama", roofline=roofline)
    assert (len(result.files), result.comm_groups.name, list(result.findings)) == (8, "llama.json", [])


@pytest.mark.parametrize("name", ["all_gather", "all_reduce", "all_to_all", "reduce_scatter"])
def test_the_simulators_own_examples_lack_only_their_other_ranks(corpus, tmp_path, name):
    assert rb.chakra.check(corpus / "chakra/astra-sim" / name).counts == {"single-rank": 1}
    assert list(rb.chakra.fix(corpus / "chakra/astra-sim" / name, tmp_path, ranks=4).remaining.findings) == []


def test_resnet_has_its_known_faults_and_every_node_is_reachable_after_the_fix(corpus, tmp_path):
    prefix = corpus / "chakra/pytorch/resnet-gpu-times"
    result = rb.chakra.check(prefix, roofline=True)
    expected = {"absent-dependency": 1277, "self-dependency": 383, "cpu-communication": 14, "single-rank": 1}
    assert expected.items() <= result.counts.items()
    assert set(result.counts) - set(expected) == {
        "cycle",
        "unreachable",
        "file-form",
        "roofline-missing",
        "roofline-cpu",
    }
    assert any("only 1,381 of 3,664 nodes" in found.message for found in result.errors)
    assert all(found.fixable for found in result.errors if found.code == "cycle")

    fixed = rb.chakra.fix(prefix, tmp_path, ranks=8)
    assert (len(fixed.remaining.files), list(fixed.remaining.findings)) == (8, [])
    nodes = list(rb.chakra.read(fixed.remaining.files[7]))
    order = graphlib.TopologicalSorter(
        {one.id: [*one.data_deps, *one.ctrl_deps] for one in nodes}
    ).static_order()
    assert sorted(order) == sorted(one.id for one in nodes)
    assert [one.data_deps for one in nodes] == [one.data_deps for one in rb.chakra.read(result.files[0])]
    assert (len(nodes), sum(one.type == COLLECTIVE for one in nodes)) == (3664, 7)


@pytest.mark.parametrize(
    ("tag", "warnings"), [(0, ["unmatched-send"]), (-1, ["bad-value", "unmatched-send"])]
)
def test_a_send_needs_no_receive(workload, tag, warnings):
    result = rb.chakra.check(workload([send(1, 1, comm_tag=tag)], [node(1)]))
    assert (result.ok, [finding.code for finding in result.warnings]) == (True, warnings)


def test_groups_declared_in_time(workload):
    assert errors(workload(*[[process_groups(1, {"1": [0, 1]}), collective(2, pg_name="1")]] * 2)) == []
    late = workload(*[[collective(1, pg_name="1"), process_groups(2, {"1": [0, 1]}), node(3)]] * 2)
    assert errors(late) == [("late-group", 0, 1), ("late-group", 1, 1)]
