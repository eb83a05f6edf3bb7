"""Retiming, judged by ASTRA-sim's arithmetic on what was written."""

import json
import pickle
import subprocess
import sys
import warnings

import numpy as np
import pytest

import roofbench as rb
from roofbench._readers.traces.samples import trace_source
from roofbench.chakra import NodeType, check, fix, read, retime
from roofbench.chakra._encode import encode_nodes, join_records
from roofbench.chakra._graph import NO_NODE, Graph, topological_order
from roofbench.chakra._simulator import _SYSTEM

SIMULATED = rb.RooflineModel("simulated", {"bf16": 900e12}, {"dram": 1600e9})
SLOW = rb.RooflineModel("slow", {"fp32": 1e12, "bf16": 1e13}, {"dram": 1e11})
FAST = rb.RooflineModel("fast", {"fp32": 2e12, "bf16": 1e14}, {"dram": 4e11})


def simulated_nanoseconds(result, rank=0):
    """The time of each compute node in roofline mode."""
    system = json.loads(result.system_file.read_text())
    trace = read(result.ranks[rank].file)
    columns = trace.columns(["num_ops", "tensor_size"], nodes=trace.column("type") == NodeType.COMP_NODE)
    operations, sizes = (column.filled(0).astype(float) for column in columns.values())
    rate = np.minimum(system["local-mem-bw"] * 1e9 * (operations / sizes), system["peak-perf"] * 1e12)
    return (operations / rate * 1e9).astype(int).tolist()


def written(result, name, rank=0):
    return read(result.ranks[rank].file).column(name).tolist()


def quietly(*arguments, **options):
    with warnings.catch_warnings(action="ignore", category=rb.InputWarning):
        return retime(*arguments, **options)


@pytest.fixture
def out(tmp_path):
    return tmp_path / "new" / "folder"


def mixed_work(trace):
    """On SLOW the nodes take at least 200, 2000 and 1200 µs."""
    for name, element, micros in (("a_gemm", "c10::BFloat16", 400), ("b_gemm", "float", 2500)):
        left, right, result = (trace.tensor(1000, 1000, element=element) for _ in range(3))
        trace.kernel(name, [left, right], [result], micros=micros)
    left, right, result = (trace.tensor(10**7) for _ in range(3))
    trace.kernel("elementwise_kernel", [left, right], [result], micros=2400)
    return trace.write()


def test_the_simulators_check_values(trace, out):
    counts = [(9 * 10**12, 10**6), (10**6, 16 * 10**8), (123456789, 7654321), (10, 10)]
    for operations, size in counts:
        trace.node(num_ops=operations, tensor_size=size)
    result = retime(trace.write(), SIMULATED, out)

    assert simulated_nanoseconds(result) == [10_000_000, 1_000_000, 4783, 0]
    assert list(zip(written(result, "num_ops"), written(result, "tensor_size"), strict=True)) == counts
    assert written(result, "duration_micros") == [10_000, 1000, 5, 0]
    assert result.system == {"roofline-enabled": 1, "peak-perf": 900, "local-mem-bw": 1600}
    (rank,) = result.ranks
    assert (rank.compute_seconds_before, rank.critical_path_seconds_before, rank.nodes_rounded_to_zero) == (
        None,
        None,
        1,
    )
    assert rank.compute_seconds_after == pytest.approx(0.011004783957)
    assert rank.compute_seconds_rounded == pytest.approx(0.011005)
    assert pickle.loads(pickle.dumps(result)) == result


@pytest.mark.parametrize("precision", [None, "fp32", "bf16"])
@pytest.mark.parametrize(("source", "micros"), [(None, [20, 1000, 300]), (SLOW, [40, 1250, 600])])
def test_one_peak_reproduces_every_precision_and_efficiency(trace, out, precision, source, micros):
    result = retime(mixed_work(trace), FAST, out, from_model=source, precision=precision)
    assert written(result, "duration_micros") == micros
    assert simulated_nanoseconds(result) == pytest.approx([1000 * each for each in micros], abs=1)


def test_counts_stay_true_where_they_can(trace, out):
    result = retime(mixed_work(trace), FAST, out, precision="bf16")
    assert written(result, "num_ops") == [2 * 10**9, 100 * 10**9, 10**7]
    assert written(result, "true_num_ops") == [None, 2 * 10**9, None]
    assert written(result, "tensor_size") == [6 * 10**6, 12 * 10**6, 120 * 10**6]


def test_counts_get_their_portable_kinds(trace, out):
    trace.node(num_ops=5.0)
    trace.nodes[0].attr.add(name="tensor_size", int32_val=8)
    (node,) = read(retime(trace.write(), SIMULATED, out).ranks[0].file)
    assert (node.attr[0].int64_val, node.attr[1].uint64_val) == (5, 8)


def test_retiming_back_restores_the_durations(trace, out, tmp_path):
    trace.node("unknown", micros=7)
    there = retime(mixed_work(trace), FAST, out, from_model=SLOW)
    back = retime(there.prefix, SLOW, tmp_path / "back", from_model=FAST)
    assert written(back, "duration_micros") == [7, 400, 2500, 2400]
    assert back.ranks[0].uncovered_nodes == 1
    samples = [trace_source(path, "", SLOW, None).frame for path in (trace.write(), back.ranks[0].file)]
    first, last = (frame.select("flops", "bytes", "precision").collect().rows() for frame in samples)
    assert first == last


def assert_retiming_loses_nothing(original, folder, model, other, **options):
    once = quietly(original, model, folder / "once", **options).ranks[0]
    twice = quietly(once.file, model, folder / "twice", **options).ranks[0]
    assert read(twice.file) == read(once.file)
    assert twice.compute_seconds_before == pytest.approx(once.compute_seconds_after)

    direct, indirect = (quietly(path, other, folder / "other", **options) for path in (original, once.file))
    assert indirect.ranks[0].compute_seconds_after == pytest.approx(direct.ranks[0].compute_seconds_after)

    before, after = (rb.classify_table(path, model) for path in (original, once.file))
    same = ["node_id", "node_count", "name", "rule", "longest_kernel", "precision", "flops", "bytes", "bound"]
    assert after.rows.select(same).collect().rows() == before.rows.select(same).collect().rows()
    assert after.rows.collect()["efficiency"].to_numpy() == pytest.approx(1, rel=1e-2)
    assert after.summary.above_roof == 0
    assert f"The durations were not measured: the trace was retimed for {model.target}." in after.notes


def test_a_retimed_trace_has_the_same_samples(trace, tmp_path):
    arguments = [trace.tensor(70, 90), trace.tensor(90, 110)], [trace.tensor(70, 110)]
    for name, micros in (("setup", 0), ("sgemm", 30), ("reduce", 10)):
        trace.kernel(name, *arguments, micros=micros)
    trace.node("launch", is_cpu_op=True, micros=3)
    assert_retiming_loses_nothing(mixed_work(trace), tmp_path, FAST, SLOW)


@pytest.mark.parametrize(("name", "cpu"), [("resnet", "keep"), ("gpt2", "drop")])
def test_a_real_trace_retimed_has_the_same_samples(request, tmp_path, name, cpu):
    model = rb.load_model("h100-sxm")
    assert_retiming_loses_nothing(request.getfixturevalue(name), tmp_path, model, "v100-sxm", cpu=cpu)


def test_an_edited_duration_outranks_the_sizes(trace, out):
    nodes = read(retime(mixed_work(trace), FAST, out).ranks[0].file)
    trace.nodes, trace.header = list(nodes), nodes.header
    trace.nodes[0].duration_micros = 21
    assert trace.rows("seconds", model=FAST)[0] == (21e-6,)


def test_durations_of_another_model_are_pointed_out(trace, out, tmp_path):
    once = retime(mixed_work(trace), SLOW, out)
    with pytest.warns(rb.InputWarning, match="retimed for slow, but are taken as fast's"):
        retime(once.prefix, SLOW, tmp_path / "again", from_model=FAST)


def test_an_operators_time_is_shared_among_its_kernels(trace, out):
    arguments = [trace.tensor(1000, 1000), trace.tensor(1000, 1000)], [trace.tensor(1000, 1000)]
    for name, micros in (("setup", 0), ("sgemm", 3000), ("reduce", 1000)):
        trace.kernel(name, *arguments, micros=micros, parent=None)
    result = retime(trace.write(), FAST, out)
    assert written(result, "duration_micros") == [0, 750, 250]
    assert trace_source(result.ranks[0].file, "", FAST, None).frame.collect()["flops"].sum() == 2e9


def test_uncovered_nodes_reproduce_their_duration(trace, out):
    durations = [0, 1, 3, 7, 29, 1001, 123_457, 10**9]
    for micros in durations:
        trace.node(micros=micros)
    trace.node(micros=11, is_cpu_op=True)
    with pytest.warns(rb.InputWarning, match="none was retimed"):
        result = retime(trace.write(), rb.load_model("h100-sxm"), out)
    assert simulated_nanoseconds(result) == [1000 * micros for micros in [*durations, 11]]
    assert written(result, "duration_micros") == [*durations, 11]


def test_operators_without_kernels_become_the_accelerators(trace, out):
    arguments = [trace.tensor(1000, 1000), trace.tensor(1000, 1000)], [trace.tensor(1000, 1000)]
    trace.operator("aten::mm", *arguments, after=[trace.operator("aten::matmul", *arguments)])
    result = retime(trace.write(), FAST, out)
    assert written(result, "is_cpu_op") == [True, False]
    assert written(result, "duration_micros") == [0, 1000]


@pytest.mark.parametrize(
    ("cpu", "ids", "path_after"), [("keep", [1, 2, 3, 4, 5], 1130e-6), ("drop", [1, 3, 4, 5], 1030e-6)]
)
def test_critical_path_with_and_without_cpu_nodes(trace, out, cpu, ids, path_after):
    first = trace.node(num_ops=9 * 10**11, tensor_size=1, micros=4000)
    launch = trace.node(is_cpu_op=True, micros=100, after=[first])
    second = trace.node(num_ops=1, tensor_size=16 * 10**6, micros=50, parent=launch)
    trace.node(kind=NodeType.COMM_COLL_NODE, micros=20, after=[second], comm_size=8, comm_type=0)
    trace.node(num_ops=9 * 10**9, tensor_size=1, micros=30, parent=first)
    result = retime(trace.write(), SIMULATED, out, cpu=cpu)

    (rank,) = result.ranks
    assert (rank.compute_seconds_before, rank.compute_seconds_after) == pytest.approx((4080e-6, 1020e-6))
    assert (rank.critical_path_seconds_before, rank.critical_path_seconds_after) == pytest.approx(
        (4170e-6, path_after)
    )
    assert rank.cpu_seconds == pytest.approx(100e-6 * (cpu == "keep"))
    nodes = {node.id: node for node in read(rank.file)}
    assert list(nodes) == ids
    assert [*nodes[3].data_deps, *nodes[3].ctrl_deps] == [launch if cpu == "keep" else first]
    assert (nodes[4], nodes[5].ctrl_deps) == (trace.nodes[3], [first])


def test_dropping_warns_of_communication_that_loses_its_cue(trace, out):
    trace.node(num_ops=1, tensor_size=1)
    trace.node(kind=NodeType.COMM_COLL_NODE, after=[trace.node(is_cpu_op=True, micros=9)])
    with pytest.warns(rb.InputWarning, match="starts at once"):
        retime(trace.write(), SIMULATED, out, cpu="drop")


def test_symbolic_tensor_graph_is_converted_once(trace, out, tmp_path):
    trace.header.attr.add(name="schema", string_val="symbolic_tensor_network")
    trace.node(num_ops=10**9, tensor_size=1000, op_type="M")
    trace.node(kind=NodeType.COMM_COLL_NODE, comm_size=50)
    trace.node(kind=NodeType.MEM_LOAD_NODE, tensor_size=30)
    once = quietly(trace.write(), SIMULATED, out)
    for result in (once, quietly(once.prefix, SIMULATED, tmp_path / "again")):
        assert written(result, "num_ops") == [2 * 10**9, None, None]
        assert written(result, "tensor_size") == [2000, None, 60]
        assert written(result, "comm_size") == [None, 100, None]
        assert "traffic is understated" in result.warnings[0]


def test_a_node_above_the_old_roof_is_reported(trace, out):
    trace.node(num_ops=10**12, tensor_size=1, micros=10)
    with pytest.warns(rb.InputWarning, match="faster than the roof of slow"):
        retime(trace.write(), SIMULATED, out, from_model=SLOW, precision="bf16")


def test_a_long_chain_in_reverse_order(trace, out):
    count = 200_000
    ids = np.arange(count)
    attributes = {"num_ops": ("int64", 9 * 10**8), "tensor_size": ("uint64", 1)}
    waits = (np.append(ids, count - 1), ids[1:])
    path = trace.folder / "chain.0.et"
    join_records([encode_nodes(ids, types=4, data_deps=waits, attributes=attributes)]).write(path)
    result = retime(path, SIMULATED, out)
    assert result.ranks[0].critical_path_seconds_after == pytest.approx(count * 1e-6)
    assert (written(result, "id"), written(result, "duration_micros")) == (ids.tolist(), [1] * count)


def test_a_converters_faults_are_mended(trace, out):
    trace.node(num_ops=9 * 10**8, tensor_size=1, parent=2)
    trace.node(num_ops=9 * 10**8, tensor_size=1, after=[1, 77])
    trace.node(kind=NodeType.COMM_COLL_NODE, is_cpu_op=True, after=[2], comm_size=8, comm_type=0)
    trace.write(rank=1)
    assert not check(trace.write(), roofline=True).ok

    result = retime(trace.write(), SIMULATED, out)
    assert not check(result.prefix, roofline=True).findings
    assert result.ranks[0].critical_path_seconds_after == pytest.approx(2e-6)
    assert "Mended: dropped ctrl_deps that lie on a cycle." in result.notes


def test_a_metadata_node_does_not_stop_the_run(trace, out):
    root = trace.node("## process_group:init ##", kind=NodeType.METADATA_NODE)
    trace.nodes[0].inputs.values = repr([json.dumps([{"pg_name": "3", "ranks": [0, 1]}])])
    arguments = [trace.tensor(10, 10), trace.tensor(10, 10)], [trace.tensor(10, 10)]
    product = trace.operator("aten::mm", *arguments, after=[root])
    trace.node(kind=NodeType.COMM_COLL_NODE, after=[product], comm_type=0, comm_size=8, pg_name="3")
    trace.write(rank=1)
    result = retime(trace.write(), FAST, out)
    assert not check(result.prefix, roofline=True).findings
    assert json.loads((out / "work.json").read_text()) == {"3": [0, 1]}
    assert result.ranks[0].retimed_nodes == 1


def test_messages_get_a_tag(trace, out):
    trace.node(num_ops=1, tensor_size=1)
    trace.node(kind=NodeType.COMM_SEND_NODE, comm_dst=0, comm_size=8)
    trace.node(kind=NodeType.COMM_RECV_NODE, comm_src=0, comm_size=8)
    assert written(retime(trace.write(), SIMULATED, out), "comm_tag") == [None, 0, 0]


def test_a_gap_without_durations_is_still_pointed_out(trace, out):
    trace.node(num_ops=10**12, tensor_size=1)
    trace.node("unknown")
    with pytest.warns(rb.InputWarning, match="covered by no rule"):
        rb.classify_table(quietly(trace.write(), SIMULATED, out).ranks[0].file, SIMULATED)


def test_a_trace_is_not_a_prefix(trace, out):
    with pytest.raises(rb.InputError, match="prefix of a workload's files, not a Trace"):
        retime(read(trace.write()), SIMULATED, out)


def test_the_next_run_clears_what_a_kill_left(trace, out):
    path = mixed_work(trace)
    program = (
        "import os, sys, roofbench as rb; os.fsync = lambda _: os._exit(9);"
        "rb.chakra.retime(sys.argv[1], 'h100-sxm', sys.argv[2])"
    )
    assert subprocess.run([sys.executable, "-c", program, path, out], check=False).returncode == 9
    assert {file.name[0] for file in out.iterdir()} == {"."}
    retime(path, FAST, out)
    assert sorted(file.name for file in out.iterdir()) == [
        f"work.{suffix}" for suffix in ("0.et", "memory.json", "network.yml", "run.sh", "system.json")
    ]


def test_a_repeated_id_is_mended_unless_it_is_ambiguous(trace, out):
    for _ in range(3):
        trace.node(num_ops=1, tensor_size=1)
    trace.nodes[1].id = 1
    assert written(retime(trace.write(), SIMULATED, out), "id") == [1, 4, 3]
    trace.nodes[2].data_deps.append(1)
    with pytest.raises(rb.InputError, match="an id that two nodes share"):
        retime(trace.write(), SIMULATED, out)


def test_an_empty_trace(trace, out):
    assert quietly(trace.write(), FAST, out, cpu="drop").ranks[0].compute_seconds_after == 0


@pytest.mark.parametrize(
    ("node", "options", "message"),
    [
        ({}, {"from_model": SIMULATED}, "no efficiency to keep"),
        ({"after": [2]}, {}, "form a cycle"),
        ({"num_ops": 1e40}, {}, "more than 63 bits"),
        ({}, {"precision": "fp4"}, "no precision 'fp4'"),
        ({}, {"cpu": "hide"}, "'keep' or 'drop'"),
        ({}, {"from_model": "v100-sxn"}, "v100-sxm"),
    ],
)
def test_a_failure_leaves_no_output(trace, out, node, options, message):
    trace.node(num_ops=1, tensor_size=1, micros=1)
    trace.write(rank=0)
    trace.nodes.clear()
    trace.node(**{"num_ops": 1, "tensor_size": 1} | node)
    trace.node(after=[1])
    with pytest.raises(rb.InputError, match=message):
        retime(trace.write(rank=1), SIMULATED, out, **options)
    assert not list(out.glob("*"))


def test_the_input_is_never_replaced(trace):
    trace.node(num_ops=1, tensor_size=1)
    path = trace.write()
    content = path.read_bytes()
    with pytest.raises(rb.InputError, match="choose another folder"):
        retime(path, SIMULATED, trace.folder)
    assert path.read_bytes() == content


def test_a_model_may_be_a_name_or_a_path(trace, out, tmp_path):
    SLOW.save(tmp_path / "slow.json")
    result = retime(mixed_work(trace), "h100-sxm", out, from_model=tmp_path / "slow.json")
    assert (result.model, result.from_model) == (rb.load_model("h100-sxm"), SLOW)


def test_ranks_of_an_earlier_run_are_pointed_out(trace, out):
    trace.node(num_ops=1, tensor_size=1)
    fix(trace.write(), out, ranks=3)
    for write in (lambda path: fix(path, out), lambda path: retime(path, SIMULATED, out)):
        with pytest.warns(rb.InputWarning, match=r"work\.1\.et and 1 more are left"):
            write(trace.write())


def test_the_command(cli, trace, out, tmp_path):
    mixed_work(trace)
    trace.write(rank=1)
    SLOW.save(tmp_path / "slow.json")
    FAST.save(tmp_path / "fast.json")
    (tmp_path / "system.json").write_text('\ufeff{"endpoint-delay": 10, "local-mem-bw": 1}', "utf-8")
    command = ["trace", "retime", tmp_path / "work", "-m", tmp_path / "fast.json", "-o", out]

    status, text, warned = cli(
        *command, "--from", tmp_path / "slow.json", "--system", tmp_path / "system.json"
    )
    assert (status, warned) == (0, "")
    assert "1 5.3 ms 1.89 ms 2.5 ms 1.25 ms" in " ".join(text.split())
    assert json.loads((out / "work.system.json").read_text()) == _SYSTEM | {
        "endpoint-delay": 10,
        "roofline-enabled": 1,
        "peak-perf": 2,
        "local-mem-bw": 400,
    }

    report = json.loads(cli(*command, "--json").stdout)
    assert (report["format"], report["precision"], report["from_model"]) == (
        "roofbench.trace-retime",
        "fp32",
        None,
    )
    assert [rank["file"] for rank in report["ranks"]] == [str(out / f"work.{rank}.et") for rank in (0, 1)]
    assert report["ranks"][0]["compute_seconds_after"] == pytest.approx(1320e-6)


def test_gpt2_takes_its_ideal_time_in_the_simulator(gpt2, out):
    model = rb.load_model("a100-40gb")
    rows = trace_source(gpt2, "", model, None).frame.collect()
    ideal = np.maximum(rows["flops"] / 19.5e12, rows["bytes"] / 1555e9).sum()
    result = retime(gpt2, model, out, cpu="drop")
    assert result.ranks[0].compute_seconds_after == pytest.approx(ideal)
    assert sum(simulated_nanoseconds(result)) == pytest.approx(ideal * 1e9, rel=1e-4)


@pytest.mark.parametrize("cpu", ["keep", "drop"])
def test_resnet_fixed_and_retimed_runs_every_node(resnet, out, tmp_path, cpu):
    model = rb.load_model("h100-sxm")
    fixed = fix(resnet, tmp_path / "fixed", ranks=2).prefix
    result = quietly(fixed, model, out, cpu=cpu)

    assert not check(result.prefix, roofline=True).findings
    retimed = read(result.ranks[1].file)
    data, control = (
        Graph.of(retimed.dependencies(kind), retimed.column("id").data) for kind in ("data", "ctrl")
    )
    assert NO_NODE not in data.merged(control).parents
    order = topological_order(data.merged(control))
    assert len(order.reached) == len(retimed) == {"keep": 3664, "drop": 1216}[cpu]
    # The fix takes parents away, which must not change what is counted.
    rows = trace_source(resnet, "", model, None).frame.collect()
    peaks = rows["precision"].replace_strict(dict(model.peak_compute))
    ideal = np.maximum(rows["flops"] / peaks, rows["bytes"] / 3350e9).sum()
    assert result.ranks[1].compute_seconds_after == pytest.approx(ideal, rel=1e-4)


def test_llama_keeps_its_groups(corpus, out):
    result = quietly(corpus / "chakra/stg/llama", SIMULATED, out)
    verdict = check(result.prefix, roofline=True)
    assert (verdict.ok, len(verdict.files), verdict.comm_groups) == (True, 8, out / "llama.json")
