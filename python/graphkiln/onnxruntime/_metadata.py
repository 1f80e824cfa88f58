"""What an ONNX file says about itself. The package may need only numpy, hence no protobuf."""

import mmap
import os
from collections.abc import Iterator
from dataclasses import dataclass

from graphkiln import Error

Data = bytes | mmap.mmap

_VARINT, _BYTES = 0, 2
_FIXED_SIZES = {1: 8, 5: 4}
_GRAPH, _METADATA_PROPS = 7, 14
_NO_VERSION = 2**63 - 1


@dataclass(frozen=True)
class ModelMetadata:
    producer_name: str
    graph_name: str
    domain: str
    description: str
    graph_description: str
    version: int
    custom_metadata_map: dict[str, str]


def read_metadata(source: str | os.PathLike[str] | bytes) -> ModelMetadata:
    """Of a model that has compiled, so one that this cannot read is of another format."""
    try:
        if isinstance(source, bytes):
            return _read(source)
        with open(source, "rb") as file, mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as data:
            return _read(data)
    except (LookupError, IsADirectoryError):
        raise Error("InferenceSession takes only ONNX models; use graphkiln.compile") from None


def _read(data: Data) -> ModelMetadata:
    def text(fields: dict[int, slice], number: int) -> str:
        return data[fields[number]].decode(errors="replace") if number in fields else ""

    listed = list(_fields(data, slice(0, len(data))))
    model = dict(listed)
    graph = dict(_fields(data, model[_GRAPH]))
    entries = [dict(_fields(data, entry)) for number, entry in listed if number == _METADATA_PROPS]
    return ModelMetadata(
        producer_name=text(model, 2),
        graph_name=text(graph, 2),
        domain=text(model, 4),
        description=text(model, 6),
        graph_description=text(graph, 10),
        version=_varint(data, model[5].start)[0] if 5 in model else _NO_VERSION,
        custom_metadata_map={text(entry, 1): text(entry, 2) for entry in entries},
    )


def _fields(data: Data, message: slice) -> Iterator[tuple[int, slice]]:
    """The number of each field of a message, and where its value lies."""
    end = message.start
    while end < message.stop:
        tag, start = _varint(data, end)
        if tag & 7 == _VARINT:
            end = _varint(data, start)[1]
        elif tag & 7 == _BYTES:
            size, start = _varint(data, start)
            end = start + size
        else:
            end = start + _FIXED_SIZES[tag & 7]
        yield tag >> 3, slice(start, end)


def _varint(data: Data, position: int) -> tuple[int, int]:
    """The number, and the position after it."""
    value = shift = 0
    while data[position] & 0x80:
        value |= (data[position] & 0x7F) << shift
        position, shift = position + 1, shift + 7
    return value | data[position] << shift, position + 1
