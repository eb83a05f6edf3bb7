"""The C scanner and writer against the protobuf library, on generated traces."""

import random
from itertools import pairwise

import numpy as np
import pytest
from google.protobuf.message import DecodeError

from roofbench.chakra import Trace, TraceFormatError, _schema
from roofbench.chakra._columns import columns_and_kinds
from roofbench.chakra._encode import encode_nodes, join_records, rewrite
from roofbench.chakra._kinds import ABSENT, KIND_NUMBERS, NO_VALUE, value_field
from roofbench.chakra._records import DEFAULT_HEADER, index_records
from roofbench.chakra._trace import records_of
from roofbench.chakra._wire import framed

ATTRIBUTES = [
    "",
    "a",
    "num_ops",
    "num_opz",
    "tensor_size",
    "tensor_sizé",
    "a name of over thirty-two bytes!!",
]
# The C code has a shorter path for these.
COMMON_KINDS = ["int32", "int64", "uint64", "bool"]
FIELDS = ["id", "name", "type", "start_time_micros", "duration_micros"]
IO_FIELDS = [(side, part) for side in ("inputs", "outputs") for part in ("values", "shapes", "types")]
# Field 99 with each wire type, a nested group, and known numbers with the wrong wire type.
UNKNOWN = [
    bytes.fromhex(field)
    for field in (
        "980605",
        "99060102030405060708",
        "9a0602fffe",
        "9d0601020304",
        "9b0613080114 9c06",
        "1501020304",
        "3a0107",
        "5001",
    )
]


def any_value(rng, kind):
    if kind.endswith("_list"):
        return tuple(any_value(rng, kind.removesuffix("_list")) for _ in range(rng.choice([0, 1, 3])))
    if kind == "string":
        return "".join(rng.choices("ab\0é€😀", k=rng.choice([0, 1, 9, 70])))
    if kind == "bytes":
        return rng.randbytes(rng.choice([0, 1, 200]))
    if kind == "bool":
        return rng.random() < 0.5
    if kind in ("double", "float"):
        return rng.choice([0.0, -0.0, float("inf"), float(np.float32(rng.gauss(0, 1e9)))])
    bits = int(kind[-2:])
    value = rng.choice([0, 1, 2**bits - 1, 2 ** (bits - 1), rng.getrandbits(rng.randint(1, bits))])
    return value - 2**bits if kind.startswith(("int", "s")) and value >> bits - 1 else value


def set_value(attribute, kind, value):
    attribute.ClearField("value")
    if kind.endswith("_list"):
        getattr(attribute, kind).SetInParent()
        getattr(attribute, kind).values.extend(value)
    else:
        setattr(attribute, value_field(kind), value)


def any_node(rng, kinds=tuple(KIND_NUMBERS)):
    node = _schema.Node(
        id=any_value(rng, "uint64"),
        name=any_value(rng, "string"),
        type=rng.choice([1, 4, 7, 99, -1]),
        ctrl_deps=any_value(rng, "uint64_list"),
        data_deps=any_value(rng, "uint64_list"),
        start_time_micros=any_value(rng, "uint64"),
        duration_micros=any_value(rng, "uint64"),
    )
    for side, part in rng.sample(IO_FIELDS, rng.randint(0, 3)):
        setattr(getattr(node, side), part, any_value(rng, "string"))
    for name in rng.choices(ATTRIBUTES, k=rng.randint(0, 6)):
        attribute = node.attr.add(name=name, doc_string=rng.choice(["", "", "said"]))
        if rng.random() < 0.9:
            kind = rng.choice(kinds if len(kinds) < 3 or rng.random() < 0.5 else COMMON_KINDS)
            set_value(attribute, kind, any_value(rng, kind))
    return node


def odd_message(rng):
    """What is legal though no writer makes it: merged messages, unpacked numbers, unknown fields."""
    pieces = [any_node(rng).SerializeToString() for _ in range(rng.randint(1, 2))]
    pieces += rng.choices([*UNKNOWN, b"\x20\x05", b"\x28\x81\x01", b"\x08\x80\x00"], k=rng.randint(0, 3))
    attributes = [_schema.AttributeProto(name=rng.choice(ATTRIBUTES)) for _ in range(2)]
    for attribute in attributes:
        kind = rng.choice(["int32", "string", "sint64_list"])
        set_value(attribute, kind, any_value(rng, kind))
    merged = [attribute.SerializeToString() for attribute in attributes] + rng.choices(UNKNOWN)
    # 32-bit kinds and bool, given more bits than they hold.
    merged += rng.choices(
        [b"", *(tag + b"\xfe" * 9 + b"\x01" for tag in (b"\x38", b"\x58", b"\x78", b"\xd8\x01"))]
    )
    pieces.append(b"\x52" + framed(b"".join(merged)))
    rng.shuffle(pieces)
    return b"".join(pieces)


def held(node, name):
    """The kind and value of a node's attribute."""
    for attribute in reversed(node.attr):
        if attribute.name == name:
            field = attribute.WhichOneof("value")
            if field is None:
                return NO_VALUE, None
            value = getattr(attribute, field)
            return KIND_NUMBERS[field.removesuffix("_val")], tuple(value.values) if "list" in field else value
    return ABSENT, None


def assert_reads_as(trace, nodes):
    columns = trace.columns(FIELDS + ATTRIBUTES + [".".join(field) for field in IO_FIELDS])
    kinds = {name: kinds for name, (_, kinds) in columns_and_kinds(records_of(trace), ATTRIBUTES).items()}
    for name in FIELDS:
        assert columns[name].tolist() == [getattr(node, name) for node in nodes]
    for side, part in IO_FIELDS:
        assert columns[f"{side}.{part}"].tolist() == [getattr(getattr(node, side), part) for node in nodes]
    for name in ATTRIBUTES:
        expected = [held(node, name) for node in nodes]
        assert kinds[name].tolist() == [kind for kind, _ in expected]
        as_column = float if columns[name].dtype == np.float64 else lambda value: value
        values = [None if value is None else as_column(value) for _, value in expected]
        assert repr(columns[name].tolist()) == repr(values) or columns[name].tolist() == values
    for kind in ("data", "ctrl"):
        offsets, ids = trace.dependencies(kind)
        lists = [ids[first:end].tolist() for first, end in pairwise(offsets)]
        assert lists == [list(getattr(node, f"{kind}_deps")) for node in nodes]


def as_csr(lists):
    return np.cumsum([0, *map(len, lists)]), [item for items in lists for item in items]


def masked(rng, values):
    return np.ma.array(np.fromiter(values, object), mask=[rng.random() < 0.3 for _ in values])


@pytest.mark.parametrize("kind", KIND_NUMBERS)
def test_columns_of_one_kind(kind):
    rng = random.Random(kind)
    nodes = [any_node(rng, [kind]) for _ in range(60)]
    assert_reads_as(Trace.from_nodes(nodes), nodes)


def test_columns_of_mixed_kinds():
    rng = random.Random(1)
    for _ in range(150):
        kinds = rng.sample(list(KIND_NUMBERS)[:26:2], 2) if rng.random() < 0.8 else list(KIND_NUMBERS)
        nodes = [any_node(rng, kinds) for _ in range(rng.randint(0, 8))]
        assert_reads_as(Trace.from_nodes(nodes), nodes)


def test_columns_of_oddly_encoded_nodes():
    rng = random.Random(2)
    messages = [odd_message(rng) for _ in range(600)]
    assert_reads_as(join_records(list(map(framed, messages))), list(map(_schema.Node.FromString, messages)))


def test_damaged_nodes_are_refused_exactly_when_protobuf_refuses_them():
    rng = random.Random(3)
    survivors, refused = [], 0
    for _ in range(4000):
        message = bytearray(b"\x08\x01" + odd_message(rng))
        position = rng.randrange(2, len(message))
        message[position : position + rng.choice([1, 1, 1, 0, 3])] = rng.randbytes(rng.choice([1, 1, 0]))
        try:
            node = _schema.Node.FromString(bytes(message))
        except (DecodeError, UnicodeDecodeError):
            refused += 1
            with pytest.raises(TraceFormatError, match="damaged"):
                index_records(DEFAULT_HEADER + framed(message))
        else:
            survivors.append((framed(message), node))
    assert min(refused, len(survivors)) > 500
    records, nodes = zip(*survivors, strict=True)
    assert_reads_as(Trace(index_records(b"".join([DEFAULT_HEADER, *records]))), nodes)


def test_new_nodes_have_the_bytes_that_protobuf_writes():
    rng = random.Random(4)
    nodes = [any_node(rng) for _ in range(150)]
    attributes = {kind: (kind, masked(rng, [any_value(rng, kind) for _ in nodes])) for kind in KIND_NUMBERS}
    for position, node in enumerate(nodes):
        for field in ("inputs", "outputs", "attr"):
            node.ClearField(field)
        for kind, values in attributes.values():
            if not values.mask[position]:
                set_value(node.attr.add(name=kind), kind, values[position])
    records = encode_nodes(
        [node.id for node in nodes],
        names=[node.name for node in nodes],
        types=[node.type for node in nodes],
        start_time_micros=[node.start_time_micros for node in nodes],
        duration_micros=[node.duration_micros for node in nodes],
        data_deps=as_csr([node.data_deps for node in nodes]),
        ctrl_deps=as_csr([node.ctrl_deps for node in nodes]),
        attributes=attributes,
    )
    assert records.tobytes() == b"".join(framed(node.SerializeToString()) for node in nodes)


def edit_with_protobuf(node, position, plain, lists, attributes):
    for field, values in plain.items():
        if not values.mask[position]:
            setattr(node, field, values[position])
    for field, values in lists.items():
        getattr(node, field)[:] = values[position]
    for name, change in attributes.items():
        if change and change[1].mask[position]:
            continue
        found = [index for index, attribute in enumerate(node.attr) if attribute.name == name]
        for index in reversed(found[1:] if change else found):
            del node.attr[index]
        if change:
            set_value(
                node.attr[found[0]] if found else node.attr.add(name=name), change[0], change[1][position]
            )


@pytest.mark.parametrize("is_odd", [False, True])
def test_rewriting_does_what_protobuf_does(is_odd):
    rng = random.Random(5)
    options = {"id": "ids", "name": "names", "type": "types"}
    for _ in range(60):
        messages = [odd_message(rng) if is_odd else any_node(rng).SerializeToString() for _ in range(12)]
        kinds = {field: {"name": "string", "type": "int32"}.get(field, "uint64") for field in FIELDS}
        plain = {
            field: masked(rng, [any_value(rng, kinds[field]) for _ in messages])
            for field in rng.sample(FIELDS, rng.randint(0, 5))
        }
        lists = {
            field: [any_value(rng, "uint64_list") for _ in messages]
            for field in rng.sample(["data_deps", "ctrl_deps"], rng.randint(0, 2))
        }
        attributes = {
            name: (kind, masked(rng, [any_value(rng, kind) for _ in messages]))
            if rng.random() < 0.8
            else None
            for name, kind in zip(
                rng.sample(ATTRIBUTES, 3), rng.sample([*KIND_NUMBERS, *COMMON_KINDS * 5], 3), strict=True
            )
        }
        keep = rng.sample(range(len(messages)), 9)
        result = rewrite(
            join_records(list(map(framed, messages))),
            keep=keep,
            attributes=attributes,
            **{options.get(field, field): values for field, values in plain.items()},
            **{field: as_csr(values) for field, values in lists.items()},
        )
        expected = [_schema.Node.FromString(messages[position]) for position in keep]
        for position, node in zip(keep, expected, strict=True):
            edit_with_protobuf(node, position, plain, lists, attributes)
        # Odd nodes keep their own order of fields, which a round trip through protobuf puts right.
        assert (Trace.from_nodes(result) if is_odd else result) == Trace.from_nodes(expected)


def test_rewriting_nothing_keeps_every_byte():
    rng = random.Random(6)
    trace = join_records([framed(odd_message(rng)) for _ in range(100)])
    untouched = np.ma.masked_all(len(trace), np.uint64)
    assert rewrite(trace) == trace
    assert rewrite(trace, ids=untouched, attributes={"num_ops": ("int64", untouched), "other": None}) == trace
