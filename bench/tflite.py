"""Time TensorFlow Lite files in graphkiln and in LiteRT, with its default XNNPACK delegate."""

import argparse
import statistics
import sys
from collections.abc import Callable, Sequence
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
from ai_edge_litert.interpreter import Interpreter
from numpy.typing import NDArray

import graphkiln
from bench.__main__ import positive
from bench.measure import alternate
from bench.report import describe_cpu, table

Feed = dict[str, NDArray[Any]]


def feed_for(path: Path, interpreter: Any) -> Feed:
    """The arrays `in/NAME` of a run0.npz beside the file, or else random ones."""
    if (recorded := path.with_name("run0.npz")).is_file():
        arrays = np.load(recorded)
        return {key.removeprefix("in/"): arrays[key] for key in arrays if key.startswith("in/")}
    random = np.random.default_rng(0)
    return {
        port["name"]: random.uniform(
            0, 1 if port["dtype"] == np.float32 else 100, port["shape"]
        ).astype(port["dtype"])
        for port in interpreter.get_input_details()
    }


def litert_run(interpreter: Any, feed: Feed) -> Callable[[], object]:
    inputs = {port["index"]: feed[port["name"]] for port in interpreter.get_input_details()}
    outputs = [port["index"] for port in interpreter.get_output_details()]
    for index, array in inputs.items():
        interpreter.resize_tensor_input(index, array.shape)
    interpreter.allocate_tensors()

    def run() -> object:
        for index, array in inputs.items():
            interpreter.set_tensor(index, array)
        interpreter.invoke()
        return [interpreter.get_tensor(index) for index in outputs]

    return run


def measure(path: Path, threads: int, rounds: int) -> tuple[float, float, float]:
    """Both engines' milliseconds, and the median of the rounds' ratios."""
    interpreter = Interpreter(str(path), num_threads=threads)
    feed = feed_for(path, interpreter)
    model = graphkiln.compile(path, threads=threads)
    ours, theirs = alternate([lambda: model.run(feed), litert_run(interpreter, feed)], rounds)
    ratio = statistics.median(b / a for a, b in zip(ours, theirs, strict=True))
    return statistics.median(ours) * 1e3, statistics.median(theirs) * 1e3, ratio


def main(arguments: Sequence[str]) -> None:
    parser = argparse.ArgumentParser(prog="./dev bench tflite", description=__doc__)
    parser.add_argument("files", nargs="+", type=Path, metavar="FILE")
    parser.add_argument("--threads", type=positive, default=1, metavar="N", help="default: 1")
    parser.add_argument("--rounds", type=positive, default=10, metavar="N", help="default: 10")
    options = parser.parse_args(arguments)
    rows, ratios = [["model", "graphkiln ms", "LiteRT ms", "speed"]], []
    for path in options.files:
        ours, theirs, ratio = measure(path, options.threads, options.rounds)
        name = path.parent.name if path.stem == "model" else path.stem
        rows.append([name, f"{ours:#.3g}", f"{theirs:#.3g}", f"{ratio:.2f}x"])
        ratios.append(ratio)
    rows.append(["geometric mean", "", "", f"{statistics.geometric_mean(ratios):.2f}x"])
    print(f"- CPU: {describe_cpu()}\n- LiteRT: {version('ai-edge-litert')}\n\n{table(rows)}")


if __name__ == "__main__":
    main(sys.argv[1:])
