"""What `import onnxruntime` finds in a process that has inherited this folder on its path."""

import importlib
import importlib.util
import os
import sys

if importlib.util.find_spec("graphkiln"):
    sys.modules[__name__] = importlib.import_module("graphkiln.onnxruntime")
else:  # Another environment's interpreter keeps its own engine.
    sys.path[:] = [folder for folder in sys.path if folder != os.path.dirname(__file__)]
    del sys.modules[__name__]
    importlib.import_module(__name__)
