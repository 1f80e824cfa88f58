"""Time products with 4-bit and 8-bit weights, and weigh them, beside f32 and ONNX Runtime."""

import argparse
import multiprocessing
import resource
import statistics
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from onnx import TensorProto, helper, numpy_helper

import graphkiln
from bench.report import describe_cpu, table

SIZE = 4096
LAYERS = 8  # so that even the 4-bit weights outgrow the caches
BLOCK = 32
ROWS = (1, 128)
SECONDS = 1.0


def chain_of_products(bits: int) -> onnx.ModelProto:
    random = np.random.default_rng(0)
    nodes = []
    stored: list[TensorProto] = []
    for i in range(LAYERS):
        if bits == 32:
            arrays = [random.standard_normal((SIZE, SIZE), np.float32) / np.float32(64)]
            make = partial(helper.make_node, "MatMul")
        else:
            packed = random.integers(0, 256, (SIZE, SIZE // BLOCK, BLOCK * bits // 8), np.uint8)
            arrays = [packed, np.full((SIZE, SIZE // BLOCK), 0.05 / 2**bits, np.float32)]
            make = partial(helper.make_node, "MatMulNBits", domain="com.microsoft")
            make = partial(make, K=SIZE, N=SIZE, bits=bits, block_size=BLOCK)
        names = [f"w{i}_{j}" for j in range(len(arrays))]
        stored += map(numpy_helper.from_array, arrays, names)
        nodes.append(make([f"x{i}", *names], [f"x{i + 1}"]))
    x, y = (
        helper.make_tensor_value_info(f"x{i}", TensorProto.FLOAT, ["rows", SIZE])
        for i in (0, LAYERS)
    )
    graph = helper.make_graph(nodes, "products", [x], [y], stored)
    opsets = [helper.make_opsetid("", 21), helper.make_opsetid("com.microsoft", 1)]
    return helper.make_model(graph, ir_version=10, opset_imports=opsets)


def resident_mb() -> float:
    return int(Path("/proc/self/statm").read_text().split()[1]) * resource.getpagesize() / 1e6


def median_ms(run: Callable[[], object]) -> float:
    run()
    times: list[float] = []
    while sum(times) < SECONDS or len(times) < 3:
        start = time.perf_counter()
        run()
        times.append(time.perf_counter() - start)
    return 1e3 * statistics.median(times)


def measure(engine: str, path: Path) -> list[str]:
    before = resident_mb()
    if engine == "graphkiln":
        run = graphkiln.compile(path, threads=1).run
    else:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        run = partial(onnxruntime.InferenceSession(path, options).run, None)
    times = [median_ms(partial(run, {"x0": np.ones((n, SIZE), np.float32)})) for n in ROWS]
    return [*(f"{ms:.1f}" for ms in times), f"{resident_mb() - before:.0f}"]


def main() -> None:
    argparse.ArgumentParser(prog="./dev bench weights", description=__doc__).parse_args()
    rows = [["weights", "engine", *(f"ms for {n}" for n in ROWS), "resident MB"]]
    fresh = multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1)
    with fresh, tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "model.onnx"
        for name, bits in {"f32": 32, "8-bit": 8, "4-bit": 4}.items():
            onnx.save(chain_of_products(bits), path)
            for engine in ("graphkiln", "onnxruntime"):
                rows.append([name, engine, *fresh.apply(measure, (engine, path))])
    print(f"{describe_cpu()}\n\n{table(rows)}")


if __name__ == "__main__":
    main()
