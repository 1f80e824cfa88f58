"""The engines, behind one interface. Each imports its library only when it is created."""

import os
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Protocol

import numpy as np

from bench.arrays import Array
from bench.models import outputs_of

# Takes inputs by name, and returns new arrays in the order of the model's outputs.
Runner = Callable[[dict[str, Array]], list[Array]]

# The variable through which the workers learn of --max-isa.
MAX_ISA = "BENCH_MAX_ISA"


class Engine(Protocol):
    def load(self, model: Path, threads: int) -> Runner: ...

    @property
    def version(self) -> str: ...


class Graphkiln:
    def __init__(self, precision: str = "f32") -> None:
        import graphkiln

        self.precision = precision
        self.library = graphkiln
        self.version = graphkiln.__version__

    def load(self, model: Path, threads: int) -> Runner:
        if model.suffix == ".kiln":
            compiled = self.library.load(model, threads=threads)
        else:
            outputs, max_isa = outputs_of(model), os.environ.get(MAX_ISA) or None
            compiled = self.library.compile(
                model, threads=threads, precision=self.precision, outputs=outputs, max_isa=max_isa
            )
        return lambda inputs: list(compiled.run(inputs).values())


class OnnxRuntime:
    def __init__(self) -> None:
        os.environ["ORT_DISABLE_TELEMETRY"] = "1"
        import onnxruntime

        self.library = onnxruntime
        self.version: str = onnxruntime.__version__

    def load(
        self, model: Path | bytes, threads: int, optimise: bool = True, spin: bool = True
    ) -> Runner:
        # The defaults are its fastest: every graph optimisation, and workers that spin.
        options = self.library.SessionOptions()
        if not optimise:
            options.graph_optimization_level = self.library.GraphOptimizationLevel.ORT_DISABLE_ALL
        if not spin:
            options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        options.intra_op_num_threads = threads
        session = self.library.InferenceSession(model, options, ["CPUExecutionProvider"])
        return lambda inputs: session.run(None, inputs)


class GraphkilnProvider:
    """graphkiln inside ONNX Runtime, whose own kernels are forbidden."""

    def __init__(self) -> None:
        self.library = OnnxRuntime().library
        self.version = f"{Graphkiln().version} in {self.library.__version__}"

    def load(self, model: Path, threads: int) -> Runner:
        from graphkiln import provider

        options = self.library.SessionOptions()
        options.add_session_config_entry("session.disable_cpu_ep_fallback", "1")
        provider.add_to(options, threads=threads)
        session = self.library.InferenceSession(model, options)
        return lambda inputs: session.run(None, inputs)


class OpenVino:
    def __init__(self, precision: str = "f32") -> None:
        # None makes the import fail, and OpenVINO then does without telemetry.
        sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]
        import openvino

        self.precision = precision
        self.library = openvino
        self.version: str = openvino.__version__.partition("-")[0]

    def load(self, model: Path, threads: int) -> Runner:
        settings = {
            "INFERENCE_PRECISION_HINT": self.precision,  # Left alone, it picks bf16 where it can.
            "PERFORMANCE_HINT": "LATENCY",
            "INFERENCE_NUM_THREADS": threads,
        }
        request = self.library.Core().compile_model(model, "CPU", settings).create_infer_request()
        # Like the other engines, it reads the inputs in place.
        return lambda inputs: list(request.infer(inputs, share_inputs=True).to_tuple())


class Ncnn:
    """It runs the files that bench.ncnn_models has left beside the model."""

    def __init__(self) -> None:
        import ncnn

        self.library = ncnn
        self.version: str = ncnn.__version__

    def load(self, model: Path, threads: int) -> Runner:
        net = self.library.Net()
        net.opt.num_threads = threads
        for setting in ("fp16_packed", "fp16_storage", "fp16_arithmetic", "bf16_storage"):
            setattr(net.opt, f"use_{setting}", False)
        net.load_param(str(model.with_suffix(".ncnn.param")))
        net.load_model(str(model.with_suffix(".ncnn.bin")))

        def run(inputs: dict[str, Array]) -> list[Array]:
            # Its tensors have no batch axis.
            with net.create_extractor() as extractor:
                for name, x in zip(net.input_names(), inputs.values(), strict=True):
                    extractor.input(name, self.library.Mat(x[0]))
                return [np.array(extractor.extract(name)[1])[None] for name in net.output_names()]

        return run


class TensorFlow:
    def __init__(self) -> None:
        os.environ["TF_CPP_MIN_LOG_LEVEL"] = "2"
        import tensorflow

        self.library = tensorflow.compat.v1
        self.version: str = tensorflow.__version__

    def load(self, model: Path, threads: int) -> Runner:
        def tensor(name: str) -> str:
            return name if ":" in name else f"{name}:0"

        with self.library.Graph().as_default() as graph:
            definition = self.library.GraphDef.FromString(model.read_bytes())
            self.library.import_graph_def(definition, name="")
        # Running several operators at once would take more threads than the other engines have.
        settings = self.library.ConfigProto(
            intra_op_parallelism_threads=threads,
            inter_op_parallelism_threads=1,
            device_count={"GPU": 0},
        )
        session = self.library.Session(graph=graph, config=settings)
        outputs = [graph.get_tensor_by_name(tensor(name)) for name in outputs_of(model) or []]
        return lambda inputs: session.run(outputs, {tensor(n): x for n, x in inputs.items()})


ENGINES: dict[str, Callable[[], Engine]] = {
    "graphkiln": Graphkiln,
    "onnxruntime": OnnxRuntime,
    "openvino": OpenVino,
    "ncnn": Ncnn,
    "tensorflow": TensorFlow,
    "graphkiln-f16": partial(Graphkiln, "f16"),
    "graphkiln-bf16": partial(Graphkiln, "bf16"),
    "graphkiln-provider": GraphkilnProvider,
    "openvino-bf16": partial(OpenVino, "bf16"),
}

# By the suffix of a model's file.
DEFAULT_ENGINES = {
    ".onnx": ["graphkiln", "onnxruntime", "openvino"],
    ".pb": ["graphkiln", "tensorflow"],
}
