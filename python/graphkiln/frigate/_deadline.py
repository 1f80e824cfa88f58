"""Frigate takes a late reply for an empty scene and says nothing, so the server must."""

import logging
import math
import time

log = logging.getLogger("graphkiln.frigate")

DEFAULT_MS = 200  # Frigate's own `request_timeout_ms`.
QUIET_SECONDS = 60  # After a warning, since every frame may be late.


class Deadline:
    """That of one model's runs."""

    def __init__(self, limit_ms: int) -> None:
        self._limit_ms = limit_ms
        self._quiet_until = -math.inf

    def check(self, what: str, seconds: float) -> None:
        if 1000 * seconds <= self._limit_ms or time.monotonic() < self._quiet_until:
            return
        self._quiet_until = time.monotonic() + QUIET_SECONDS
        enough_ms = 100 * math.ceil(20 * seconds)  # Twice as long, for when the machine is busy.
        log.warning(
            f"{what} took {1000 * seconds:.0f} ms, but Frigate waits {self._limit_ms} ms, then "
            f"sees an empty scene and uploads the model again; set request_timeout_ms: {enough_ms} "
            f"on this detector in Frigate's configuration and --request-timeout-ms {enough_ms} "
            "here, or use a smaller model or picture"
        )
