"""Measures how compile time and memory grow with the number of nodes.

Each graph is compiled in a new process, on one thread, with the kernel cache off.
"""

import argparse
import multiprocessing
import os
import time
from collections.abc import Callable

import numpy as np
import numpy.typing as npt
import onnx
from onnx import helper, numpy_helper

import graphkiln
from bench.worker import status_bytes

WIDTH = 8


class Draft:
    def __init__(self, count: int) -> None:
        self.count = count
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[onnx.TensorProto] = []
        self.rng = np.random.default_rng(0)

    def has_room(self) -> bool:
        return len(self.nodes) < self.count

    def op(self, op: str, *inputs: str, **attributes: int | list[int]) -> str:
        name = f"v{len(self.nodes)}"
        node = helper.make_node(op, inputs, [name], name)
        node.attribute.extend(helper.make_attribute(*item) for item in attributes.items())
        self.nodes.append(node)
        return name

    def constant(self, value: npt.ArrayLike) -> str:
        self.constants.append(numpy_helper.from_array(np.asarray(value), f"c{len(self.constants)}"))
        return self.constants[-1].name

    def weights(self, *shape: int) -> str:
        return self.constant((self.rng.random(shape, np.float32) - np.float32(0.5)) / 64)

    def model(self, outputs: list[str]) -> bytes:
        x = helper.make_tensor_value_info("x", onnx.TensorProto.FLOAT, ["n", WIDTH])
        results = [helper.make_empty_tensor_value_info(name) for name in outputs]
        graph = helper.make_graph(self.nodes, "growth", [x], results, self.constants)
        model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 18)])
        return bytes(model.SerializeToString())


def chain(layer: Callable[[Draft, str], str]) -> Callable[[Draft], list[str]]:
    def repeat(g: Draft) -> list[str]:
        x = "x"
        while g.has_room():
            x = layer(g, x)
        return [x]

    return repeat


def pointwise(g: Draft, x: str) -> str:
    return g.op("Tanh", g.op("Add", x, g.weights(WIDTH)))


def literals(g: Draft, x: str) -> str:
    """A scalar becomes part of the code, so no two kernels are alike."""
    return g.op("Tanh", g.op("Add", x, g.constant(np.float32(g.rng.random()))))


def dense(g: Draft, x: str) -> str:
    return g.op("Relu", g.op("Add", g.op("MatMul", x, g.weights(WIDTH, WIDTH)), g.weights(WIDTH)))


def residual(g: Draft, x: str) -> str:
    return g.op("Add", x, dense(g, x))


def views(g: Draft, x: str) -> str:
    y = g.op("Softmax", g.op("Transpose", x, perm=[1, 0]))
    return g.op("Reshape", y, g.op("Shape", x))


def branches(g: Draft) -> list[str]:
    results = []
    while g.has_room():
        results.append(dense(g, "x"))
    return results


GRAPHS: dict[str, Callable[[Draft], list[str]]] = {
    "pointwise chain": chain(pointwise),
    "chain of distinct kernels": chain(literals),
    "residual layers": chain(residual),
    "views and softmax": chain(views),
    "branches, joined": lambda g: [g.op("Concat", *branches(g), axis=1)],
    "branches, as outputs": branches,
}


def cost_of(model: bytes) -> tuple[float, float]:
    """The processor's seconds, and the growth of peak memory in MiB."""
    os.environ["GRAPHKILN_CACHE_MIB"] = "0"
    before, start = status_bytes("VmRSS"), time.process_time()
    graphkiln.compile(model, threads=1).run({"x": np.ones((3, WIDTH), np.float32)})
    return time.process_time() - start, (status_bytes("VmHWM") - before) / 2**20


def measure(build: Callable[[Draft], list[str]], count: int) -> tuple[float, float]:
    g = Draft(count)
    model = g.model(build(g))
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        return pool.apply(cost_of, [model])


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev bench growth", description=__doc__)
    parser.add_argument("--nodes", type=int, default=5000, help="of the smaller graphs")
    small = parser.parse_args().nodes
    print(f"| graph | s, {small:,} | s, {10 * small:,} | ratio | MiB | MiB | ratio |")
    print("|---|--:|--:|--:|--:|--:|--:|")
    for name, build in GRAPHS.items():
        (s, mb), (more_s, more_mb) = measure(build, small), measure(build, 10 * small)
        times = f"{s:.2f} | {more_s:.1f} | {more_s / s:.1f}"
        print(f"| {name} | {times} | {mb:.0f} | {more_mb:.0f} | {more_mb / mb:.1f} |", flush=True)


if __name__ == "__main__":
    main()
