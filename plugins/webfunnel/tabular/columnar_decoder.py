"""Decode the rows of a serialized protobuf message into columns, without a Python object per row.

Protobuf merges all occurrences of a singular message field. Parsing with a private schema that declares the
rows singular and their scalar fields repeated therefore yields one flat list per field, built in C.
"""

from collections.abc import Iterable, Mapping, Sequence
from operator import attrgetter
from typing import Any, NamedTuple

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

FieldProto = descriptor_pb2.FieldDescriptorProto

FieldPath = tuple[Any, ...]
"""The `FieldDescriptor`s that lead from the row message to one scalar field."""


class DecodedColumns(NamedTuple):
    columns: Mapping[FieldPath, Sequence[Any]]
    """The values of each path, in row order. Enum values are integers.

    A value that is not serialized (unset, or the default of a field without presence) leaves no gap. The caller
    must compare the length with the row count, and decode with the official schema if they differ.
    """
    envelope: bytes
    """The serialized message without its rows."""


class ColumnarDecoder:
    """Decodes the fields at `paths` from `rows_field`, the descriptor of a repeated message field."""

    def __init__(self, rows_field: Any, paths: Iterable[FieldPath]) -> None:
        self._getters = {path: attrgetter(".".join(field.name for field in path)) for path in paths}
        schema = _build_schema(rows_field.number, self._getters)
        descriptors = descriptor_pool.DescriptorPool().AddSerializedFile(schema).message_types_by_name
        self._opaque_rows_class: Any = message_factory.GetMessageClass(descriptors["OpaqueRows"])
        self._merged_rows_class: Any = message_factory.GetMessageClass(descriptors["MergedRows"])

    def count_rows(self, body: bytes) -> int:
        """Return the number of rows in the serialized message `body`, without decoding them."""
        return len(self._opaque_rows_class.FromString(body).rows)

    def decode(self, body: bytes) -> DecodedColumns:
        """Return the columns and the remaining fields of the serialized message `body`."""
        message = self._merged_rows_class.FromString(body)
        columns = {path: get_values(message.rows) for path, get_values in self._getters.items()}
        message.ClearField("rows")
        return DecodedColumns(columns, message.SerializeToString())


def _build_schema(rows_field_number: int, paths: Iterable[FieldPath]) -> bytes:
    """Return a serialized file descriptor with the messages `OpaqueRows` and `MergedRows`."""
    file = descriptor_pb2.FileDescriptorProto(name="columns.proto", syntax="proto3")
    file.message_type.add(name="OpaqueRows").field.add(
        name="rows", number=rows_field_number, type=FieldProto.TYPE_BYTES, label=FieldProto.LABEL_REPEATED
    )
    file.message_type.add(name="MergedRows").field.add(
        name="rows", number=rows_field_number, type=FieldProto.TYPE_MESSAGE, type_name="Row"
    )
    messages = {"Row": file.message_type.add(name="Row")}
    for *parent_fields, leaf in paths:
        parent_name = "Row"
        for field in parent_fields:
            if (child_name := f"{parent_name}_{field.number}") not in messages:
                messages[child_name] = file.message_type.add(name=child_name)
                messages[parent_name].field.add(
                    name=field.name, number=field.number, type=field.type, type_name=child_name
                )
            parent_name = child_name
        leaf_type = FieldProto.TYPE_INT32 if leaf.enum_type else leaf.type
        messages[parent_name].field.add(
            name=leaf.name, number=leaf.number, type=leaf_type, label=FieldProto.LABEL_REPEATED
        )
    return bytes(file.SerializeToString())
