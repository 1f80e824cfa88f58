"""What an ONNX file says about itself, and how a session reports that."""

import os
from collections.abc import Collection
from dataclasses import dataclass
from typing import NamedTuple

from graphkiln import Error, Port, _core
from graphkiln.onnxruntime._errors import InvalidProtobuf, NoSuchFile
from graphkiln.onnxruntime._types import element_text, type_number, type_text

Size = int | str | None

_NO_VERSION = 2**63 - 1
_FIRST_IR_WITH_OVERRIDES = 4  # Before it, every initializer had to be listed as an input.


@dataclass(frozen=True)
class NodeArg:
    """An input or output. A size that varies is its name in the model, or None if it has none."""

    name: str
    type: str
    shape: list[Size]


@dataclass(frozen=True)
class ModelMetadata:
    producer_name: str
    graph_name: str
    domain: str
    description: str
    graph_description: str
    version: int
    custom_metadata_map: dict[str, str]


class WrittenSize(NamedTuple):
    number: int | None
    name: str
    denotation: str

    def reported(self) -> Size:
        return (self.name or None) if self.number is None else self.number


class WrittenPort(NamedTuple):
    name: str
    element_type: int
    shape: list[WrittenSize] | None
    has_initializer: bool

    def reported(self) -> NodeArg:
        sizes = [size.reported() for size in self.shape or []]
        return NodeArg(self.name, type_text(self.element_type), sizes)


@dataclass(frozen=True)
class Description:
    metadata: ModelMetadata
    inputs: list[WrittenPort]  # Those that a run must be given.
    overridable: list[WrittenPort]
    outputs: list[WrittenPort]
    initializers: frozenset[str]
    has_external_data: bool


def describe(source: str | bytes) -> Description:
    if isinstance(source, str) and not os.path.exists(source):
        raise NoSuchFile(f"{source}: there is no such file")
    try:
        if isinstance(source, str):
            file = _core.describe_file(os.fsencode(source))
        else:
            file = _core.describe_bytes(source)
    except Error as error:
        raise InvalidProtobuf(str(error)) from None
    metadata = ModelMetadata(
        producer_name=file["producer_name"],
        graph_name=file["graph_name"],
        domain=file["domain"],
        description=file["doc_string"],
        graph_description=file["graph_doc_string"],
        version=_NO_VERSION if file["model_version"] is None else file["model_version"],
        custom_metadata_map=file["properties"],
    )
    inputs = [_written_port(*port) for port in file["inputs"]]
    has_overrides = file["ir_version"] >= _FIRST_IR_WITH_OVERRIDES
    return Description(
        metadata,
        [port for port in inputs if not port.has_initializer],
        [port for port in inputs if port.has_initializer and has_overrides],
        [_written_port(*port) for port in file["outputs"]],
        frozenset(file["initializers"]),
        file["has_external_data"],
    )


def node_arg(port: Port, written: WrittenPort, size_names: Collection[str]) -> NodeArg:
    """A size is the number that graphkiln knows, or else what the file says, or else an input's."""
    declared = written.reported().shape
    inferred = declared if port.shape is None else port.shape
    if len(declared) != len(inferred):
        declared = [None] * len(inferred)
    shape = [
        known if isinstance(known, int) else said or (known if known in size_names else None)
        for known, said in zip(inferred, declared, strict=True)
    ]
    kind = type_text(type_number(port.dtype))
    if port.key_dtype is not None:
        kind, shape = f"map({element_text(type_number(port.key_dtype))},{kind})", []
    if port.is_sequence or (port.key_dtype is not None and len(inferred) == 2):
        kind, shape = f"seq({kind})", []
    return NodeArg(port.name, f"optional({kind})" if port.is_optional else kind, shape)


def _written_port(
    name: str,
    element_type: int,
    shape: list[tuple[int | None, str, str]] | None,
    has_initializer: bool,
) -> WrittenPort:
    sizes = None if shape is None else [WrittenSize(*size) for size in shape]
    return WrittenPort(name, element_type, sizes, has_initializer)
