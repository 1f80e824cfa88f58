from collections.abc import Mapping, Sequence
from typing import Any

from graphkiln import _core
from graphkiln._core import Error
from graphkiln._cuda import stream_handle


class Session:
    """Runs of a model whose state stays inside, from `Model.session`. One thread at a time."""

    def __init__(
        self, session: _core.Session, label: str, outputs: Sequence[str], custom_ops: object
    ) -> None:
        self._session = session
        self._label = label
        self._outputs = outputs
        self._custom_ops = custom_ops  # Which live as long as the model or a session of it.

    def run(
        self, inputs: Mapping[str, object], *, timeout: float | None = None, stream: object = None
    ) -> dict[str, Any]:
        """As `Model.run`, without the inputs and outputs that are state.

        A state input that is given replaces the state, and the first run must give them all. After
        a failed run the state is as it was, or else the next run says what to give again.
        """
        if not hasattr(inputs, "keys"):
            raise Error(
                f"{self._label}: run takes a dict of arrays by input name, "
                f"not {type(inputs).__name__}"
            )
        try:
            handle = None if stream is None else stream_handle(stream)
            results = self._session.run({**inputs}, timeout, handle)
        except ValueError as error:
            raise Error(f"{self._label}: {error}") from error.__cause__
        return dict(zip(self._outputs, results, strict=True))

    def state(self) -> dict[str, Any]:
        """Copies on the host, by input name. Any session of the model can be run on them."""
        return self._session.state()

    def reset(self) -> None:
        """Free the state. The next run must give all of it."""
        self._session.reset()

    def __repr__(self) -> str:
        return f"<graphkiln.Session of {self._label}>"
