"""graphkiln as an execution provider inside ONNX Runtime 1.23 or later."""

import threading
from pathlib import Path
from typing import TYPE_CHECKING

from graphkiln import Error

if TYPE_CHECKING:
    import onnxruntime

__all__ = ["NAME", "add_to", "library_path"]

NAME = "GraphkilnExecutionProvider"

_SPINNING = "session.intra_op.allow_spinning"
_registering = threading.Lock()


def library_path() -> str:
    """The provider's shared library, for ONNX Runtime in any language to register."""
    path = Path(__file__).with_name("libgraphkiln_provider.so")
    if not path.exists():
        raise Error(
            "this graphkiln has no provider, as it was built without ONNX Runtime's headers; "
            "install the portable wheel, or build with ONNXRUNTIME_INCLUDE_DIR"
        )
    return str(path)


def add_to(session_options: "onnxruntime.SessionOptions", **options: str | int | None) -> None:
    """Has the sessions that are made with these options run on graphkiln all that it supports.

    The options are `threads`, `precision`, `target` and `device`, as for `graphkiln.compile`.
    `threads` defaults to `session_options.intra_op_num_threads`, if that is set.
    """
    if options.get("threads") is None:
        options["threads"] = session_options.intra_op_num_threads or None
    settings = {key: str(value) for key, value in options.items() if value is not None}
    session_options.add_provider_for_devices([_device()], settings)
    try:
        session_options.get_session_config_entry(_SPINNING)
    except RuntimeError:
        # ONNX Runtime's idle threads would take the cores from graphkiln's.
        session_options.add_session_config_entry(_SPINNING, "0")


def _device() -> "onnxruntime.OrtEpDevice":
    import onnxruntime

    if not hasattr(onnxruntime, "register_execution_provider_library"):
        raise Error(f"the provider needs ONNX Runtime 1.23 or later, not {onnxruntime.__version__}")
    with _registering:
        if all(device.ep_name != NAME for device in onnxruntime.get_ep_devices()):
            onnxruntime.register_execution_provider_library("graphkiln", library_path())
    return next(device for device in onnxruntime.get_ep_devices() if device.ep_name == NAME)
