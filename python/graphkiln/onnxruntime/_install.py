"""Taking the place of the package `onnxruntime`, and reaching the real one behind it."""

import functools
import importlib
import os
import sys
import warnings
from importlib.machinery import PathFinder
from importlib.util import module_from_spec
from pathlib import Path
from types import ModuleType

# On `sys.path`, it serves the workers that multiprocessing spawns, and `importlib.metadata`.
_STAND_IN = str(Path(__file__).with_name("_stand_in"))
_TOOLS = ("backend", "datasets", "quantization", "tools", "transformers")


def install() -> None:
    """From now on `import onnxruntime` gives graphkiln's, here and in multiprocessing's workers."""
    ours = sys.modules[__package__]
    if sys.modules.get("onnxruntime", ours) is not ours:
        warnings.warn(
            "onnxruntime is imported already, and what has imported it goes on using it; "
            "call install() first",
            stacklevel=2,
        )
        for name in [name for name in sys.modules if name.startswith("onnxruntime.")]:
            del sys.modules[name]
    sys.modules["onnxruntime"] = ours
    if _STAND_IN not in sys.path:
        sys.path.insert(1, _STAND_IN)  # Scripts take the first entry for their own folder.


def install_in_subprocesses() -> None:
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [_STAND_IN, os.getenv("PYTHONPATH")]))


def real_folders() -> list[str]:
    """The `__path__` of the real package, which is not imported for it. Empty without one."""
    spec = PathFinder.find_spec("onnxruntime", [each for each in sys.path if each != _STAND_IN])
    return list(spec.submodule_search_locations or []) if spec else []


def tool_module(name: str) -> ModuleType:
    """Under its real name. A second copy would have enumerations that equal none of the first's."""
    if name not in _TOOLS or not real_folders():
        raise AttributeError(f"graphkiln.onnxruntime has no {name}")
    return importlib.import_module(f"onnxruntime.{name}")


def native_tool(name: str) -> object:
    """A function that the real package's quantisers take from its extension module."""
    if not name.startswith(("quantize_", "pack_")) or not real_folders():
        raise AttributeError(f"graphkiln.onnxruntime.capi has no {name}")
    return getattr(_real_extension(), name)


@functools.cache
def _real_extension() -> ModuleType:
    folders = [str(Path(folder, "capi")) for folder in real_folders()]
    spec = PathFinder.find_spec("onnxruntime_pybind11_state", folders)
    if spec is None or spec.loader is None:
        raise ImportError("the package onnxruntime lacks its extension module")
    module = module_from_spec(spec)
    spec.loader.exec_module(module)
    return module
