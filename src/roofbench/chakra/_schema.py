"""The message classes `Node`, `GlobalMetadata`, `AttributeProto` and `IOInfo`.

They are built on first use, so write `_schema.Node` inside a function: `from ... import Node` loads protobuf.
A descriptor pool of their own lets them coexist with MLCommons' package, and as no generated code is
involved, they fit any release of protobuf. An attribute's value is in the oneof `value`.
"""

from functools import cache
from typing import Any

from roofbench.chakra._kinds import KIND_NUMBERS, SCALAR_KINDS, NodeType, value_field

_PACKAGE = "ChakraProtoMsg"
_REPEATED = "repeated "

# Each field has a number, a name and a type.
_MESSAGES = {
    "GlobalMetadata": [(1, "version", "string"), (2, "attr", "repeated AttributeProto")],
    "Node": [
        (1, "id", "uint64"),
        (2, "name", "string"),
        (3, "type", "NodeType"),
        (4, "ctrl_deps", "repeated uint64"),
        (5, "data_deps", "repeated uint64"),
        (6, "start_time_micros", "uint64"),
        (7, "duration_micros", "uint64"),
        (8, "inputs", "IOInfo"),
        (9, "outputs", "IOInfo"),
        (10, "attr", "repeated AttributeProto"),
    ],
    "IOInfo": [(1, "values", "string"), (2, "shapes", "string"), (3, "types", "string")],
    "AttributeProto": [(1, "name", "string"), (2, "doc_string", "string")],
}


def __getattr__(name: str) -> Any:
    if name not in _MESSAGES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return globals().setdefault(name, _message_classes()[name])


@cache
def _message_classes() -> dict[str, Any]:
    from google.protobuf import descriptor_pool, message_factory

    pool = descriptor_pool.DescriptorPool()
    pool.Add(_file_descriptor())
    classes = {
        name: message_factory.GetMessageClass(pool.FindMessageTypeByName(f"{_PACKAGE}.{name}"))
        for name in _MESSAGES
    }
    for message_class in classes.values():
        message_class.__module__ = __name__  # Pickle looks for the class there.
    return classes


def _file_descriptor() -> Any:
    from google.protobuf.descriptor_pb2 import FileDescriptorProto

    file = FileDescriptorProto(name="roofbench/chakra.proto", package=_PACKAGE, syntax="proto3")
    node_types = file.enum_type.add(name="NodeType")
    for node_type in NodeType:
        node_types.value.add(name=node_type.name, number=node_type.value)
    messages = {name: file.message_type.add(name=name) for name in _MESSAGES}
    for name, fields in _MESSAGES.items():
        for field in fields:
            _add_field(messages[name], *field)

    attribute = messages["AttributeProto"]
    attribute.oneof_decl.add(name="value")
    for kind in SCALAR_KINDS:
        wrapper = file.message_type.add(name=f"{kind.capitalize()}List")
        _add_field(wrapper, 1, "values", _REPEATED + kind)
        for name, type_name in ((kind, kind), (f"{kind}_list", wrapper.name)):
            _add_field(attribute, KIND_NUMBERS[name], value_field(name), type_name).oneof_index = 0
    return file


def _add_field(message: Any, number: int, name: str, declared_type: str) -> Any:
    type_name = declared_type.removeprefix(_REPEATED)
    label = "LABEL_OPTIONAL" if type_name == declared_type else "LABEL_REPEATED"
    field = message.field.add(number=number, name=name, label=label)
    if type_name in SCALAR_KINDS:
        field.type = field.Type.Value(f"TYPE_{type_name.upper()}")
    else:
        field.type_name = f".{_PACKAGE}.{type_name}"
        field.type = field.TYPE_ENUM if type_name == "NodeType" else field.TYPE_MESSAGE
    return field
