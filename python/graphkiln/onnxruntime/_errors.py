"""ONNX Runtime's exceptions, each of which is a `graphkiln.Error` here."""

import re
from collections.abc import Callable
from typing import NoReturn

from graphkiln import Error

__all__ = [
    "DeviceReset",
    "EPFail",
    "EngineError",
    "Fail",
    "InvalidArgument",
    "InvalidGraph",
    "InvalidProtobuf",
    "ModelLoadCanceled",
    "ModelLoaded",
    "ModelRequiresCompilation",
    "NoModel",
    "NoSuchFile",
    "NotFound",
    "NotImplemented",
    "RuntimeException",
]


class Fail(Error):
    """A run failed or was terminated."""


class InvalidArgument(Error):
    """An input, an output's name or an option is wrong."""


class InvalidValue(InvalidArgument, ValueError):
    """What ONNX Runtime's Python code refuses with a ValueError."""


class NoSuchFile(Error):
    """The model's file is missing."""


class InvalidProtobuf(Error):
    """The file is no ONNX model."""


class InvalidGraph(Error):
    """The model cannot be compiled."""


class NotImplemented(Error):
    """graphkiln lacks an operator, or a feature of ONNX Runtime."""


class EPFail(Error):
    """None of the providers can be used."""


class MissingEntry(Error, RuntimeError):
    """There is no such configuration entry, for which ONNX Runtime raises a RuntimeError."""


# graphkiln has no cause to raise these, but programs catch them.
class DeviceReset(Error): ...


class EngineError(Error): ...


class ModelLoadCanceled(Error): ...


class ModelLoaded(Error): ...


class ModelRequiresCompilation(Error): ...


class NoModel(Error): ...


class NotFound(Error): ...


class RuntimeException(Error): ...


# The library has one type of error, so its wording tells the kinds apart.
_KINDS = {
    r': input ".*" \(.*\) is missing': InvalidValue,
    r': (there is no |the buffer for )?(in|out)put "|is out of range': InvalidArgument,
    r"unsupported operator|is (not )?supported": NotImplemented,
}


def classified(error: Error, otherwise: type[Error]) -> Error:
    kinds = (kind for wording, kind in _KINDS.items() if re.search(wording, str(error)))
    return next(kinds, otherwise)(str(error))


def refusal(feature: str) -> Callable[..., NoReturn]:
    """A function or method in place of one that only ONNX Runtime's own engine can serve."""

    def refuse(*_: object, **__: object) -> NoReturn:
        raise NotImplemented(f"graphkiln has no {feature}; use ONNX Runtime for this")  # noqa: F901

    return refuse
