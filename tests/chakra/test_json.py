"""Every JSON form, in and out, and `roofbench trace convert`."""

import gzip
import json

import pytest

from roofbench import InputError, InputWarning
from roofbench._base.inputs import InputFile
from roofbench._readers import traces
from roofbench.chakra import Trace, TraceFormatError, _schema, read
from roofbench.chakra._encode import join_records
from roofbench.chakra._wire import framed

HEADER = {"version": "1.0.0"}
GEMM = {"name": 'gemm "}{" é', "type": "COMP_NODE", "durationMicros": "5"}
GATHER = {
    "id": "18446744073709551615",
    "type": "COMM_COLL_NODE",
    "dataDeps": ["0"],
    "attr": [
        {"name": "is_cpu_op", "boolVal": False},
        {"name": "involved_dim", "boolList": {"values": [True]}},
        {"name": "limit", "doubleVal": "-Infinity"},
        {"name": "share", "floatVal": 0.1},
        {"name": "raw", "bytesVal": "/wA="},
    ],
}
OBJECTS = [HEADER, GEMM, GATHER]
FORMS = {
    "jsonizer": "".join(json.dumps(item, indent=2) for item in OBJECTS),
    "lines": "".join(json.dumps(item, ensure_ascii=False, separators=(",", ":")) + "\n" for item in OBJECTS),
    "array": json.dumps(OBJECTS, indent=2, ensure_ascii=False) + "\n",
}


@pytest.fixture
def trace():
    attributes = [
        {"name": "is_cpu_op", "bool_val": False},
        {"name": "involved_dim", "bool_list": {"values": [True]}},
        {"name": "limit", "double_val": float("-inf")},
        {"name": "share", "float_val": 0.1},
        {"name": "raw", "bytes_val": b"\xff\0"},
    ]
    gemm = _schema.Node(name=GEMM["name"], type=4, duration_micros=5)
    return Trace.from_nodes([gemm, _schema.Node(id=2**64 - 1, type=7, data_deps=[0], attr=attributes)])


@pytest.fixture
def parsed(tmp_path):
    def parse(content, *, is_meant=True):
        path = tmp_path / "in.json"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        assert traces.recognise(InputFile(path)) or not is_meant
        return read(path)

    return parse


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be", "utf-32"])
def test_each_form_as_editors_save_it(parsed, trace, form, encoding):
    content = f"\n \n{FORMS[form]}\n\n".replace("\n", "\r\n").encode(encoding)
    assert parsed(content) == parsed(gzip.compress(content)) == parsed(FORMS[form].encode(encoding)) == trace


@pytest.mark.parametrize("form", FORMS)
def test_each_form_is_written(trace, tmp_path, form):
    trace.write(tmp_path / "out.json", form=form)
    assert (tmp_path / "out.json").read_text(encoding="utf-8") == FORMS[form]


def test_a_bare_node_both_ways(parsed, trace, tmp_path):
    single = parsed(json.dumps(GATHER))
    assert single == Trace.from_nodes([trace[1]])
    single.write(tmp_path / "out.json", form="node")
    assert json.loads((tmp_path / "out.json").read_bytes()) == GATHER
    with pytest.raises(InputError, match="exactly one node, and the trace has 2"):
        trace.write(tmp_path / "out.json", form="node")
    assert read(tmp_path / "out.json") == single


def test_nodes_as_people_type_them(parsed):
    typed = parsed(
        '[{"id": 3, "type": 4, "duration_micros": 1e3, "data_deps": [1, "2"], "name": null},'
        '{"id": 9007199254740993.0}]'
    )
    nodes = [_schema.Node(id=3, type=4, duration_micros=1000, data_deps=[1, 2]), _schema.Node(id=2**53 + 1)]
    assert typed == Trace.from_nodes(nodes)


@pytest.mark.parametrize("name", ["a.json", "a.jsonl"])
@pytest.mark.parametrize("header", [{}, {"attr": [{"name": "input_file", "string_val": "x" * 20_000}]}])
def test_odd_headers_and_nodes_come_back(tmp_path, name, header):
    nodes = [_schema.Node(), _schema.Node(attr=[{"name": "only"}]), _schema.Node(type=99)]
    original = Trace.from_nodes(nodes, _schema.GlobalMetadata(**header))
    original.write(tmp_path / name)
    assert read(tmp_path / name) == original
    assert traces.recognise(InputFile(tmp_path / name))


def test_the_form_of_the_cpp_reader(parsed):
    node = {
        "Id": 2,
        "Name": "n",
        "NodeType": 5,
        "is_cpu_op": 0,
        "runtime": 7,
        "data_deps": [1],
        "ctrlDeps": [0],
    }
    result = parsed(json.dumps({"ngpus": 8, "workload_graph": [node | {"comm_dst": 3, "comm_size": 64}]}))
    attributes = [
        {"name": "is_cpu_op", "bool_val": False},
        {"name": "comm_dst", "int32_val": 3},
        {"name": "comm_size", "int64_val": 64},
    ]
    assert list(result) == [
        _schema.Node(id=2, name="n", type=5, duration_micros=7, data_deps=[1], ctrl_deps=[0], attr=attributes)
    ]
    assert result.header == _schema.GlobalMetadata(attr=[{"name": "ngpus", "int64_val": 8}])


def test_the_form_of_symbolic_tensor_graph(parsed):
    nodes = [
        {"id": 1, "node_type": "comp_node", "num_ops": 6, "op_type": "M", "inputs": ["x", "4.0"]},
        {"id": 2, "node_type": "coll_comm_node", "comm_type": "ALL_GATHER", "comm_group": 5},
    ]
    result = parsed(json.dumps({"nodes": nodes}))
    assert result.header.attr[0].string_val == "symbolic_tensor_network"
    columns = result.columns(["type", "num_ops", "op_type", "inputs", "comm_type", "pg_name"])
    assert [column.tolist() for column in columns.values()] == [
        [4, 7],
        [6, None],
        ["M", None],
        [("x", "4.0"), None],
        [None, 2],
        [None, "5"],
    ]


@pytest.mark.parametrize("form", FORMS)
def test_a_cut_anywhere_is_named_unless_it_falls_between_records(parsed, form):
    content, whole = FORMS[form].rstrip().encode(), set()
    for size in range(1, len(content)):
        try:
            whole.add(len(parsed(content[:size], is_meant=False)))
        except TraceFormatError as error:
            assert "the trace is cut off" in str(error), content[:size]  # noqa: PT017
    assert whole == (set() if form == "array" else {0, 1})


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{}\n{"id": 1}\n{"id": 2, "dataDep": [1]}', 'line 3: .* no field named "dataDep"'),
        ('{}\n{"id": -1}', "line 2: .*id.*out of range"),
        ('{"id": 1.5}', "line 1: .*id.*1.5"),
        ('{"id": 1, "type": "COMPUTE"}', "COMPUTE"),
        ('{"id": 1, "attr": [{"name": "a", "int64Val": 1, "boolVal": true}]}', "multiple"),
        ('{"id": 1, "attr": [{"name": "a", "doubleVal": 1' + "0" * 400 + "}]}", "line 1"),
        ('{"id": 1, "attr": [5]}', "line 1"),
        ('{"id": 1, "name": "\\ud800"}', "surrogate"),
        ('{"id": 1, "\\u001b[2J": 1}', r"\\x1b\[2J"),
        ('{}\n{"id": 1,\n"id": 2}', "line 2: an object has the key 'id' twice"),
        ('{"id": 1, "dataDeps": [2], "data_deps": [3]}', "given twice"),
        ('{"version": "1"}\n{"id": 1}\n{"version": "1"}', "line 3: a second header"),
        ("{}{}{}", "a second empty node"),
        ('[{"id": 1},\n]', "not valid JSON at line 2, column 1"),
        ('[{"id": 1} {"id": 2}]', "column 12: Expecting ',' or ']'"),
        ('[{"id": 1}] {"id": 2}', "Extra data"),
        ('{"id": 1}, {"id": 2}', "not valid JSON at line 1, column 10"),
        ("[1]", "Expecting an object"),
        ("[]", "array is empty"),
        ('{"id": ' + "[" * 100_000, "line 1: .*recursion"),
        ('{"id": "1", "nodeType": "COMP_NODE", "parent": ["0"]}', "early schema"),
        ('{"schema": "1.0.1", "nodes": [{"id": 1}]}', "PyTorch host trace.*chakra_converter"),
        ('{"traceEvents": []}', "device trace"),
        ('{"1": [0, 1]}', "not a Chakra trace"),
        ('{"workload_graph": [{"Id": 1}, 5]}', r"workload_graph\[1\]: expected an object"),
        ('{"nodes": [{"node_type": "comp_node", "num_ops": "many"}]}', r"nodes\[0\]: .*many"),
        ('{"nodes": [{"node_type": "comp_node", "shape": {}}]}', r"nodes\[0\]: 'shape' holds"),
        (b'{"name": "caf\xe9"}', "byte 13 is not utf-8 text"),
    ],
    ids=lambda value: ascii(value[:30]),
)
def test_bad_json_gets_its_cause(parsed, text, message):
    with pytest.raises(TraceFormatError, match=rf"in\.json: .*{message}"):
        parsed(text, is_meant=False)


def test_unknown_fields_are_not_dropped_in_silence(tmp_path):
    nested = framed(b"\x08\x02\x52\x03\x98\x06\x01")
    with pytest.warns(InputWarning, match="unknown fields in 2 of the trace's records"):
        join_records([framed(b"\x08\x01\x98\x06\x01"), nested, framed(b"\x08\x03")]).write(
            tmp_path / "a.json"
        )
    assert read(tmp_path / "a.json").column("id").tolist() == [1, 2, 3]


def test_convert_goes_round_every_format(cli, trace, tmp_path):
    paths = [tmp_path / name for name in ("a.et", "b.json", "c.jsonl.gz", "d.et.gz", "e.jsonl", "f.et")]
    trace.write(paths[0])
    for source, output in zip(paths, paths[1:], strict=False):  # noqa: RUF007
        assert cli("trace", "convert", source, output) == (0, "", f"wrote 2 nodes to {output}\n")
    assert paths[-1].read_bytes() == paths[0].read_bytes()
    assert (paths[1].read_bytes().decode(), paths[4].read_bytes().decode()) == (
        FORMS["array"],
        FORMS["lines"],
    )
    assert cli("trace", "convert", paths[0], "--json") == (0, FORMS["array"], "")
    assert cli("trace", "convert", paths[0], "--json", "--form", "jsonizer").stdout == FORMS["jsonizer"]
    assert cli("trace", "convert", paths[1], paths[1], "--form", "lines").status == 0
    assert read(paths[1]) == trace


def test_convert_refuses_and_writes_nothing(cli, trace, tmp_path):
    source = tmp_path / "cut.et"
    source.write_bytes(trace.to_bytes()[:-1])
    for arguments, status, cause in [
        ([tmp_path / "a.json"], 1, "cut off"),
        ([tmp_path / "a.csv"], 1, "cannot tell the format"),
        ([tmp_path / "a.et", "--form", "array"], 1, "needs a name that ends with .json"),
        ([tmp_path / "a.json", "--form", "yaml"], 2, "jsonizer"),
        ([], 2, "--json"),
    ]:
        outcome = cli("trace", "convert", source, *arguments)
        assert outcome.status == status
        assert cause in outcome.stderr
    assert list(tmp_path.iterdir()) == [source]


@pytest.mark.parametrize(
    ("binary", "text"),
    [
        (
            "generator-classic/one_comm_coll_node_allgather.0.et",
            "generator-classic/one_comm_coll_node_allgather.0.json",
        ),
        ("stg/llama.0.et", "stg/llama.0.jsonizer.json"),
    ],
)
def test_the_jsonizer_is_matched_byte_for_byte(corpus, tmp_path, binary, text):
    trace = read(corpus / "chakra" / binary)
    assert read(corpus / "chakra" / text) == trace
    trace.write(tmp_path / "out.json", form="jsonizer")
    assert (tmp_path / "out.json").read_bytes() == (corpus / "chakra" / text).read_bytes()


def test_every_kind_of_attribute_survives_json(corpus, tmp_path):
    trace = read(corpus / "chakra/generator-current/one_metadata_node_all_types.0.et")
    trace.write(tmp_path / "out.jsonl")
    assert read(tmp_path / "out.jsonl") == trace
