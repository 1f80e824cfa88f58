"""Build a graph with two custom operators, and run it: the median of each row's Swish."""

import numpy as np

import graphkiln


def swish(graph: graphkiln.Graph, x: graphkiln.GraphValue, beta: float) -> graphkiln.GraphValue:
    return graph.op("Mul", x, graph.op("Sigmoid", graph.op("Mul", x, np.float32(beta))))


CUSTOM_OPS = (
    graphkiln.Composition("example", "Swish", swish),
    graphkiln.HostFunction(
        "example", "Median", lambda x: np.median(x, -1), types=lambda x: (x.dtype, x.shape[:-1])
    ),
)


def main() -> None:
    graph = graphkiln.Graph()
    x = graph.input("x", np.float32, ("rows", 3))
    activated = graph.op("Swish", x, domain="example", beta=2.0)
    graph.output("y", graph.op("Median", activated, domain="example"))

    model = graphkiln.compile(graph, custom_ops=CUSTOM_OPS)
    for median in model.run({"x": np.array([[3, 1, 2], [0, -1, 4]], np.float32)})["y"]:
        print(f"{median:g}")


if __name__ == "__main__":
    main()
