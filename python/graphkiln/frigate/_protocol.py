"""The answers to Frigate's three requests."""

import json
import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

import graphkiln
from graphkiln.frigate._decoders import DECODERS, REPLY_SHAPE
from graphkiln.frigate._models import Models, log

MAX_HEADER_BYTES = 4096
ROWS_HEADER = {"shape": REPLY_SHAPE, "dtype": "float32"}
NO_ROWS = np.zeros(REPLY_SHAPE, np.float32).tobytes()

Reply = list[bytes]


@dataclass
class Connection:
    """What the server remembers of one client, whose run requests name no model."""

    model_name: object = None
    digest: str = ""
    told_to_upload: bool = False
    last_error: str = ""


class Protocol:
    def __init__(self, models: Models, max_upload_bytes: int) -> None:
        self._models = models
        self.max_upload_bytes = max_upload_bytes

    def answer(self, client: Connection, frames: list[memoryview]) -> Reply | None:
        """The reply to any request, or None where silence serves the client better."""
        header: dict[str, Any] = {}
        try:
            header = _parse_header(frames)
            if header.get("model_request"):
                return self._offer(client, header)
            if header.get("model_data"):
                return self._load(client, header, frames)
            return self._detect(client, header, frames)
        except (ValueError, graphkiln.Error) as error:
            return refusal(client, str(error), header)
        except Exception as error:  # One request must not cost the other clients their detector.
            return refusal(client, repr(error), header)

    def _offer(self, client: Connection, header: dict[str, Any]) -> Reply:
        # A name is no identity, so it counts only on the connection that uploaded the file.
        ready = client.model_name == header.get("model_name")
        ready = ready and self._models.find(client.digest) is not None
        return [_encode(model_available=ready, model_loaded=ready)]

    def _load(self, client: Connection, header: dict[str, Any], frames: list[memoryview]) -> Reply:
        client.model_name, client.digest = header.get("model_name"), ""
        contents = _payload(frames)
        if len(contents) > self.max_upload_bytes:
            raise ValueError(
                f"the file has {len(contents)} bytes, and the limit is {self.max_upload_bytes}; "
                "raise --max-upload-mb"
            )
        client.digest = self._models.load(contents)
        client.told_to_upload = False
        log.info("%r is ready, as model %.12s", client.model_name, client.digest)
        return [_encode(model_saved=True, model_loaded=True)]

    def _detect(
        self, client: Connection, header: dict[str, Any], frames: list[memoryview]
    ) -> Reply | None:
        picture = _parse_picture(header, _payload(frames))
        model_type = header.get("model_type")
        if not isinstance(model_type, str) or model_type not in DECODERS:
            raise ValueError(f"model_type is {model_type!r}; use one of {', '.join(DECODERS)}")
        detector = self._models.find(client.digest)
        if detector is not None:
            return [_encode(**ROWS_HEADER), detector.detect(picture, model_type).tobytes()]
        # The server was restarted, or has dropped the model. Frigate takes an error for an empty
        # scene, and uploads again only after a time-out.
        if client.told_to_upload:
            return None
        client.told_to_upload = True
        raise ValueError("this connection has no model; upload one")


def refusal(client: Connection, reason: str, header: dict[str, Any]) -> Reply:
    """A reply of the form that the client waits for. A repeated reason is logged once."""
    if reason != client.last_error:
        log.warning("refused a request (model %r): %s", client.model_name, reason)
    client.last_error = reason
    if header.get("model_data"):
        return [_encode(model_saved=False, model_loaded=False, error=reason)]
    return [_encode(**ROWS_HEADER, error=reason), NO_ROWS]


def _encode(**header: object) -> bytes:
    return json.dumps(header).encode()


def _parse_header(frames: list[memoryview]) -> dict[str, Any]:
    if not frames or len(frames[0]) > MAX_HEADER_BYTES:
        raise ValueError(f"a request starts with a header of at most {MAX_HEADER_BYTES} bytes")
    try:
        header = json.loads(bytes(frames[0]))
    except (ValueError, RecursionError) as error:
        raise ValueError(f"the header is not JSON: {error}") from None
    if not isinstance(header, dict):
        raise ValueError("the header is not a JSON object")
    return header


def _payload(frames: list[memoryview]) -> memoryview:
    if len(frames) != 2:
        raise ValueError(f"this request has a header and one more frame, not {len(frames) - 1}")
    return frames[1]


def _parse_picture(header: dict[str, Any], payload: memoryview) -> NDArray[Any]:
    shape, dtype = header.get("shape"), header.get("dtype")
    if dtype not in ("uint8", "float32"):
        raise ValueError(f"dtype is {dtype!r}; use uint8 or float32")
    is_four = isinstance(shape, list) and len(shape) == 4
    if not shape or not is_four or not all(type(size) is int and size > 0 for size in shape):
        raise ValueError(f"shape is {shape!r}; give four sizes")
    size = math.prod(shape) * np.dtype(dtype).itemsize
    if len(payload) != size:
        raise ValueError(f"{dtype}{shape} takes {size} bytes, but the frame has {len(payload)}")
    return np.frombuffer(payload, dtype).reshape(shape)
