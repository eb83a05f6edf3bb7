"""Traces as PyTorch's converter writes them, made from a short description."""

import itertools
import math
from typing import NamedTuple

import pytest

import roofbench as rb
from roofbench._readers.traces.samples import trace_source
from roofbench.chakra import NodeType, Trace, _schema
from roofbench.chakra._kinds import PORTABLE_KINDS, value_field

ELEMENT_BYTES = {"double": 8, "long int": 8, "float": 4, "c10::BFloat16": 2, "c10::Half": 2}


class Tensor(NamedTuple):
    shape: list
    element: str
    storage: int
    device: str

    def viewed(self, *shape):
        return self._replace(shape=list(shape))


def described(argument):
    """An argument's value, shape and type."""
    match argument:
        case Tensor(shape, element, storage, device):
            value = [storage, storage, 0, math.prod(shape), ELEMENT_BYTES.get(element, 1), device]
            return value, shape, f"Tensor({element})"
        case list():
            values, shapes, types = ([described(item)[part] for item in argument] for part in range(3))
            return values, shapes, f"GenericList[{','.join(types)}]"
        case None:
            return "<None>", [], "None"
    return argument, [], {bool: "Bool", int: "Int", float: "Double"}.get(type(argument), "String")


class Recorder:
    def __init__(self, folder):
        self.folder, self.nodes, self.header = folder, [], _schema.GlobalMetadata()
        self._storages = itertools.count(1)

    def tensor(self, *shape, element="float", device="cuda:0"):
        return Tensor(list(shape), element, next(self._storages), device)

    def node(self, name="node", *, micros=0, after=(), parent=None, kind=NodeType.COMP_NODE, **attributes):
        """Returns the id."""
        node = _schema.Node(id=len(self.nodes) + 1, name=name, type=kind, duration_micros=micros)
        node.data_deps.extend(after)
        node.ctrl_deps.extend([] if parent is None else [parent])
        for key, value in attributes.items():
            value_kind = {str: "string", float: "double"}.get(type(value)) or PORTABLE_KINDS.get(key, "int64")
            node.attr.add(name=key, **{value_field(value_kind): value})
        self.nodes.append(node)
        return node.id

    def operator(self, name, inputs, outputs, *, is_cpu_op=True, **options):
        node_id = self.node(name, is_cpu_op=is_cpu_op, **options)
        for side, arguments in ((self.nodes[-1].inputs, inputs), (self.nodes[-1].outputs, outputs)):
            side.values, side.shapes, side.types = (
                repr([described(argument)[part] for argument in arguments]) for part in range(3)
            )
        return node_id

    def kernel(self, name, inputs, outputs, **options):
        return self.operator(name, inputs, outputs, is_cpu_op=False, **options)

    def write(self, rank=0):
        path = self.folder / f"work.{rank}.et"
        Trace.from_nodes(self.nodes, self.header).write(path)
        return path

    def source(self, model="h100-sxm", precision=None):
        model = rb.load_model(model) if isinstance(model, str) else model
        return trace_source(self.write(), "work", model, precision)

    def rows(self, *columns, **options):
        return self.source(**options).frame.select(columns).collect().rows()


@pytest.fixture
def trace(tmp_path):
    return Recorder(tmp_path)


@pytest.fixture
def resnet(corpus):
    return corpus / "chakra/pytorch/resnet-gpu-times.0.et.gz"


@pytest.fixture
def gpt2(corpus):
    return corpus / "chakra/pytorch/gpt2-host-only.0.et.gz"
