"""The processor's peak rate of multiply-adds, and how many a model stands for."""

import math
import subprocess
from pathlib import Path

import onnx

PROGRAM = Path(__file__).parents[1] / "build" / "dev" / "fma_peak"
VECTOR_BYTES = {"sse4": 16, "avx2": 32, "avx512": 64}


def core_peak_gflops(max_isa: str | None) -> float:
    return float(subprocess.check_output([PROGRAM, str(VECTOR_BYTES[max_isa or "avx512"])]))


def model_gflop(path: Path) -> float | None:
    """What its convolutions and matmuls take when done plainly. None where that is not fixed."""
    if path.suffix != ".onnx":
        return None
    graph = onnx.shape_inference.infer_shapes(onnx.load(path), data_prop=True).graph
    shapes = {tensor.name: list(tensor.dims) for tensor in graph.initializer}
    for value in (*graph.input, *graph.value_info, *graph.output):
        shapes.setdefault(value.name, [size.dim_value for size in value.type.tensor_type.shape.dim])
    counts = []
    for node in graph.node:
        if node.op_type in ("Conv", "MatMul", "Gemm"):
            left, right, result = (
                shapes.get(name) or [0] for name in (*node.input[:2], node.output[0])
            )
            depths = {
                "Conv": math.prod(right[1:]),
                "MatMul": left[-1],
                "Gemm": math.prod(right) // max(result[-1], 1),
            }
            counts.append(2 * math.prod(result) * depths[node.op_type])
    return sum(counts) / 1e9 if counts and all(counts) else None
