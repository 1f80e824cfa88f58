"""The compiled models of a server, known by their contents."""

import hashlib
import io
import logging
import threading
from collections import OrderedDict
from typing import Any

import graphkiln
from graphkiln.frigate._deadline import DEFAULT_MS, Deadline
from graphkiln.frigate._detector import Detector
from graphkiln.frigate._precompile import precompile

log = logging.getLogger("graphkiln.frigate")

# The ONNX file of y = Relu(x), for one float.
_SMALLEST_MODEL = bytes.fromhex(
    "08083a350a0e0a0178120179220452656c753a001201675a0f0a0178120a0a08080112040a020801"
    "620f0a0179120a0a08080112040a02080142040a001012"
)


class Models:
    """Keeps the `most` that were used last. Any number of threads may use it at once."""

    def __init__(self, options: dict[str, Any], most: int, timeout_ms: int = DEFAULT_MS) -> None:
        # A bad option or a missing device should stop the server, not each client's handshake.
        graphkiln.compile(_SMALLEST_MODEL, **options)
        self._options = options
        self._most = most
        self._timeout_ms = timeout_ms
        self._detectors: OrderedDict[str, Detector] = OrderedDict()
        self._table = threading.Lock()
        self._compiling = threading.Lock()

    def find(self, digest: str) -> Detector | None:
        with self._table:
            if digest in self._detectors:
                self._detectors.move_to_end(digest)
            return self._detectors.get(digest)

    def load(self, contents: memoryview) -> str:
        """Give the digest of a model that is ready. A known one waits for no compilation."""
        digest = hashlib.sha256(contents).hexdigest()
        if self.find(digest) is None:
            with self._compiling:
                if self.find(digest) is None:
                    self._keep(digest, self._compile(contents))
                    log.info("compiled model %.12s", digest)
        return digest

    def _compile(self, contents: memoryview) -> Detector:
        if self._detectors:
            precompile(contents, self._options)
        model = graphkiln.compile(_to_bytes(contents), **self._options)
        detector = Detector(model, Deadline(self._timeout_ms))
        detector.warm_up()
        return detector

    def _keep(self, digest: str, detector: Detector) -> None:
        with self._table:
            self._detectors[digest] = detector
            if len(self._detectors) > self._most:
                oldest, _ = self._detectors.popitem(last=False)
                log.warning("dropped model %.12s, since --max-models is %d", oldest, self._most)


def _to_bytes(contents: memoryview) -> bytes:
    """In pieces, since one large copy would hold the GIL while other clients' frames wait."""
    piece = 2**20
    copy = io.BytesIO()
    for start in range(0, len(contents), piece):
        copy.write(contents[start : start + piece])
    return copy.getvalue()
