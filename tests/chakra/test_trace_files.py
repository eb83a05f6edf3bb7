"""Reading and writing binary traces, and telling what a file is."""

import gzip
import os
import pickle
import subprocess
import sys
import threading

import numpy as np
import polars as pl
import pytest

import roofbench as rb
from roofbench import InputError, RoofbenchError
from roofbench._base.inputs import InputFile
from roofbench._readers import traces
from roofbench.chakra import NodeType, Trace, TraceFormatError, _files, _schema, read
from roofbench.chakra._encode import encode_nodes, join_records
from roofbench.chakra._ranks import prefix_name, rank_files
from roofbench.chakra._records import index_records
from roofbench.chakra._wire import framed

HEADER = framed(b"\x0a\x051.0.0")
FIRST = framed(b"\x12\x04gemm\x18\x04\x38\x05")
# Out of order, with an unpacked dependency and an unknown field.
SECOND = framed(b"\x18\x07\x08\x01\x28\x00\x98\x06\x2a")
CONTENT = HEADER + FIRST + SECOND


@pytest.fixture
def saved(tmp_path):
    def save(content, name="t.0.et"):
        (tmp_path / name).write_bytes(content)
        return tmp_path / name

    return save


def test_a_trace_is_a_sequence_of_nodes(saved):
    trace = read(saved(CONTENT))
    assert (len(trace), trace.header.version, trace.path.name) == (2, "1.0.0", "t.0.et")
    assert (trace[0].name, trace[0].type, trace[0].duration_micros) == ("gemm", NodeType.COMP_NODE, 5)
    assert (trace[-1].id, list(trace[-1].data_deps)) == (1, [0])
    assert list(trace) == trace[:] == [trace[0], trace[1]] == list(reversed(trace))[::-1]
    assert repr(trace) == f"<Trace of 2 nodes from {trace.path}>"
    with pytest.raises(IndexError):
        trace[2]


def test_iteration_crosses_batches():
    trace = join_records([encode_nodes(range(1, 2050))])
    assert [node.id for node in trace] == list(range(1, 2050))


def test_nothing_changes_a_trace(saved):
    path = saved(CONTENT)
    trace = read(path)
    trace[0].name = trace.header.version = "changed"
    trace.column("id")[:] = 9
    path.write_bytes(b"")
    assert trace.to_bytes() == CONTENT
    with pytest.raises(AttributeError):
        trace.path = None


def test_traces_nodes_and_errors_can_be_pickled(saved):
    trace = read(saved(CONTENT))
    copy, node, error = pickle.loads(pickle.dumps((trace, trace[1], TraceFormatError("why", 7))))
    assert (copy, hash(copy), copy.path, node) == (trace, hash(trace), trace.path, trace[1])
    assert (str(error), error.offset) == ("why", 7)


@pytest.mark.parametrize("name", ["a.et", "a.chakra", "a.0.et.gz", "A.ET.GZ"])
def test_binary_to_binary_keeps_every_byte(saved, tmp_path, name):
    read(saved(CONTENT)).write(tmp_path / name)
    written = (tmp_path / name).read_bytes()
    assert (gzip.decompress(written) if name.lower().endswith("gz") else written) == CONTENT
    assert read(saved(written, "misnamed.json")).to_bytes() == CONTENT


def test_gzip_in_several_members(saved):
    assert read(saved(gzip.compress(CONTENT[:3]) + gzip.compress(CONTENT[3:]))).to_bytes() == CONTENT


def test_a_trace_can_come_through_a_pipe(tmp_path):
    content = join_records([encode_nodes(range(1, 9000))]).to_bytes()
    os.mkfifo(tmp_path / "pipe")
    writer = threading.Thread(target=(tmp_path / "pipe").write_bytes, args=[content])
    writer.start()
    assert read(tmp_path / "pipe").to_bytes() == content
    writer.join()


def header_with(size):
    return _schema.GlobalMetadata(attr=[{"name": "input_file", "string_val": "x" * size}]).SerializeToString()


@pytest.mark.parametrize(
    "header",
    [
        b"",
        b"\x0a\x00",
        header_with(5),
        header_with(100_000),
        b"\x0a\x22" + b"1" * 34 + header_with(70),  # The file starts with a brace and a newline.
        b"\x0a\x22" + b"1" * 34 + header_with(38),  # And here with a bracket.
        b"\x0a\x051.0.0\x18\x01",
    ],
    ids=len,
)
@pytest.mark.parametrize("nodes", [b"", FIRST + SECOND, b"\x00" + SECOND], ids=len)
def test_every_kind_of_header(saved, header, nodes):
    path = saved(framed(header) + nodes)
    assert traces.recognise(InputFile(path))
    assert read(path).to_bytes() == framed(header) + nodes


def test_a_cut_anywhere_is_named(saved):
    content = HEADER + FIRST + framed(b"\x12\x82\x01" + b"n" * 130)
    starts = [0, len(HEADER), len(HEADER + FIRST)]
    for size in set(range(1, len(content))) - set(starts):
        offset = max(start for start in starts if start < size)
        with pytest.raises(
            TraceFormatError, match=rf"t\.0\.et: the trace is cut off: .* byte {offset},"
        ) as caught:
            read(saved(content[:size]))
        assert caught.value.offset == offset


EARLY_ATTRIBUTE = b"\x5a" + framed(b"\x0a\x07runtime\x10\x01\x28\x09")
REFUSED = {
    "no header": (FIRST + SECOND, "the header is missing: the record at byte 0", 0),
    "no header, a name that parses": (framed(b"\x12\x02hi") + FIRST, "the header is missing", 0),
    "no header, id first": (framed(b"\x08\x03\x18\x04\x2a\x01\x02"), "the header is missing", 0),
    "either": (framed(b"\x08\x03\x12\x01a\x18\x03\x38\x05"), "either the header is missing, or .* 0.0.1", 0),
    "0.0.1": (framed(b"\x08\x03\x18\x06\x68\x01\x90\x01\x40"), "byte 0 on follow an early schema", 0),
    "0.0.1, id 0": (framed(b"\x08\x00\x18\x03\x38\x05"), "byte 0 on follow an early schema", 0),
    "0.0.3": (framed(b"\x08\x03\x18\x04" + EARLY_ATTRIBUTE), "follow an early schema", 0),
    "0.0.3 with a header": (b"\x00" + framed(b"\x08\x03" + EARLY_ATTRIBUTE), "follow an early schema", 0),
    "joined": (CONTENT + CONTENT, "record 4, at byte 29, is a second header", 29),
    "zeros": (CONTENT + bytes(500), "record 4, at byte 29, starts a run of zero bytes", 29),
    "too large": (CONTENT + b"\x81\x80\x80\x20", "claims 67108865 bytes, and the limit is 64 MiB", 29),
    "endless length": (CONTENT + b"\xff" * 9, "damaged: record 4, at byte 29,", 29),
    "bad field": (HEADER + framed(b"\x12\x09ab") + FIRST, "damaged: record 2, at byte 8,", 8),
    "bad name": (
        HEADER + FIRST + framed(b"\x12\x01\xe9"),
        "at byte 19, holds a string that is not UTF-8",
        19,
    ),
    "bad header": (framed(b"\x0a\x01\xff") + FIRST, "the header, at byte 0, holds a string", 0),
}


@pytest.mark.parametrize(("content", "message", "offset"), REFUSED.values(), ids=REFUSED)
@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_a_fault_is_named_with_its_offset(saved, content, message, offset, pack):
    path = saved(pack(content))
    assert traces.recognise(InputFile(path))
    with pytest.raises(TraceFormatError, match=message) as caught:
        read(path)
    assert caught.value.offset == offset


def test_the_first_of_several_faults_is_named_whichever_thread_meets_it():
    sound, bad = FIRST * 20_000, framed(b"\x12\x01\xff")
    with pytest.raises(TraceFormatError, match="record 20002,"):
        index_records(HEADER + (sound + bad) * 3)


@pytest.mark.parametrize(
    "letter", ["c080", "e09fbf", "eda080", "f08fbfbf", "f4908080", "f888808080", "e282", "80"]
)
def test_each_way_of_not_being_utf8(letter):
    with pytest.raises(TraceFormatError, match="not UTF-8"):
        index_records(HEADER + framed(b"\x12" + framed(b"long enough" + bytes.fromhex(letter))))


def test_damaged_gzip(saved):
    packed = gzip.compress(CONTENT)
    with pytest.raises(rb.InputError, match="cut-off gzip"):
        rb.classify_table(saved(packed[:-12]), "h100-sxm")
    with pytest.raises(TraceFormatError, match=f"cut off: its gzip stream stops at byte {len(packed) - 3}"):
        read(saved(packed[:-3]))
    with pytest.raises(TraceFormatError, match="gzip stream is damaged: CRC"):
        read(saved(packed[:-8] + bytes(8)))


def test_gzip_may_expand_only_so_far(saved, monkeypatch):
    monkeypatch.setattr(_files, "_ALWAYS_EXPANDED_MIB", 1)
    assert len(read(saved(gzip.compress(HEADER + FIRST * 90_000)))) == 90_000
    with pytest.raises(TraceFormatError, match=r"expands more than 200 times.*gunzip"):
        read(saved(gzip.compress(HEADER + FIRST * 900_000)))


TABLES = [
    "arithmetic_intensity,achieved_throughput\n1,2\n",
    "x\n" + "1\n" * 200,
    "\n\n\nflops\tbytes\tseconds\r\n1\t2\t3\r\n",
    "[section]\nkey = 1\n",
    '{"id": 1, "name": "gemm", "type": "COMP_NODE", "flops": 1, "bytes": 2, "seconds": 3}\n' * 200,
    '{"id": 1, "parent": 0, "flops": 1, "bytes": 2, "seconds": 3}\n',
    '[{"name": "gemm", "intensity": 1, "achieved": 2}]',
    '{"format": "roofbench.samples", "version": 1, "rows": [' + '{"name": "a", "flops": 1},' * 900 + "{}]}",
    '{"1": [0, 1], "2": [2, 3]}',
]


@pytest.mark.parametrize("text", TABLES, ids=range(len(TABLES)))
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be"])
def test_other_text_is_no_trace(saved, text, encoding):
    assert not traces.recognise(InputFile(saved(gzip.compress(text.encode(encoding)))))
    path = saved(text.encode(encoding))
    assert not traces.recognise(InputFile(path))
    with pytest.raises(TraceFormatError):
        read(path)


def test_other_files_are_no_trace(saved, tmp_path):
    pl.DataFrame({"flops": [1.0]}).write_parquet(tmp_path / "a.parquet")
    causes = {
        tmp_path / "a.parquet": "not a Chakra trace",
        saved(b"\x7fELF\x02\x01\x01" + bytes(200)): "not a Chakra trace",
        saved(b'// mine\n{"id": 1}', "commented"): r"starts with '// mine\\n",
        saved(b"", "empty"): "the file is empty",
        tmp_path / "absent": "cannot read .*absent",
        tmp_path: "cannot read",
    }
    for path, cause in causes.items():
        assert not (path.is_file() and traces.recognise(InputFile(path)))
        with pytest.raises(RoofbenchError, match=cause):
            read(path)


def test_an_unknown_suffix_leaves_the_file_alone(saved):
    path = saved(b"precious", "a.txt")
    with pytest.raises(InputError, match=r"end its name with \.et"):
        Trace.from_nodes([]).write(path)
    assert path.read_bytes() == b"precious"


def test_only_messages_make_a_trace():
    with pytest.raises(InputError, match="expected a Node message, not a dict"):
        Trace.from_nodes([{"id": 1}])
    with pytest.raises(InputError, match="expected a GlobalMetadata message, not a Node"):
        Trace.from_nodes([], _schema.Node())


def test_ranks_are_found_by_prefix_file_or_folder(saved, tmp_path):
    names = {0: "w[1].v2.0.et", 2: "w[1].v2.2.et.gz", 10: "w[1].v2.10.et"}
    for name in [*names.values(), "w[1].v2.0.et.gz", "w[1].v2.01.et", "w[1].v2.3.json", "w[1].v2.json"]:
        saved(CONTENT, name)
    expected = [(rank, tmp_path / name) for rank, name in names.items()]
    for prefix in (tmp_path / "w[1].v2", tmp_path / names[10], tmp_path / names[2], tmp_path):
        assert list(rank_files(prefix).items()) == expected
    assert rank_files(tmp_path / "w[1].v2.3.json") == {3: tmp_path / "w[1].v2.3.json"}
    assert rank_files(tmp_path / "w[1].v2.json") == {0: tmp_path / "w[1].v2.json"}
    assert {prefix_name(path) for path in tmp_path.iterdir()} == {"w[1].v2"}


def test_a_wrong_prefix_gets_the_right_ones(saved, tmp_path):
    with pytest.raises(InputError, match="holds no workloads"):
        rank_files(tmp_path)
    saved(CONTENT, "a.0.et"), saved(CONTENT, "b.0.et")
    with pytest.raises(InputError, match=r"holds 2 workloads; name one of the prefixes .*/a, .*/b$"):
        rank_files(tmp_path)
    with pytest.raises(InputError, match=r"neither .*/c nor .*/c\.0\.et exists; name one"):
        rank_files(tmp_path / "c")


def test_columns_need_neither_protobuf_nor_polars(saved):
    program = (
        "import sys, roofbench as rb; early = set(sys.modules); rb.chakra.read(sys.argv[1]).column('name');"
        "print({'numpy.ma'} & early, {'google.protobuf', 'polars'} & set(sys.modules))"
    )
    output = subprocess.check_output([sys.executable, "-c", program, saved(CONTENT)], text=True)
    # NumPy 1 always loads its masked arrays.
    assert output in ("set() set()\n", "{'numpy.ma'} set()\n" * (np.__version__ < "2"))


def test_the_schema_stays_out_of_the_default_pool():
    from google.protobuf import descriptor_pool

    with pytest.raises(KeyError):
        descriptor_pool.Default().FindMessageTypeByName(_schema.Node.DESCRIPTOR.full_name)


def test_public_traces_survive_protobuf_unchanged(corpus):
    paths = [path for path in (corpus / "chakra").rglob("*.0.et*") if path.parent.name != "early-schema"]
    assert len(paths) > 30
    for path in paths:
        trace = read(path)
        assert traces.recognise(InputFile(path))
        assert Trace.from_nodes(trace, trace.header) == trace
        assert trace.column("name").tolist() == [node.name for node in trace]


def test_public_traces_of_early_schemas_are_named(corpus):
    for name in ("one_comp_node.0.et", "twoCompNodesDependent.0.eg"):
        with pytest.raises(TraceFormatError, match="follow an early schema"):
            read(corpus / "chakra/early-schema" / name)
