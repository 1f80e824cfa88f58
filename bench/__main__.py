"""Time graphkiln beside other engines, and print the results as Markdown."""

import argparse
import itertools
import os
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

from bench import models, peak
from bench.chart import chart
from bench.engines import DEFAULT_ENGINES, ENGINES, MAX_ISA
from bench.measure import compare
from bench.report import Report, describe_cpu
from bench.worker import BLOCK_SECONDS, EngineError, end_workers_when_terminated

# ./dev runs the module of each name in place of this one.
SUBCOMMANDS = {
    "accuracy": "compare trained models in narrow types with f32",
    "attention": "time and weigh attention over a long sequence, in each spelling",
    "calls": "measure the cost of a call, and of a camera's frame",
    "decode": "time language models beside onnxruntime-genai and llama.cpp",
    "gpu": "time graphkiln beside PyTorch on an NVIDIA GPU",
    "growth": "measure how compile time and memory grow with a graph",
    "narrow": "time int8 and bf16 beside f32 and other engines",
    "operators": "time single operators beside ONNX Runtime",
    "rounding": "compare the error of f16 with that of rounding operands, on trained models",
    "sizes": "measure what inputs of varying size cost",
    "soak": "check results and memory over many runs and compilations",
    "spills": "compile for GPUs that are not present, and check spills and occupancy",
    "starts": "time cold, warm and saved starts",
    "tflite": "time TensorFlow Lite files beside LiteRT",
    "tiles": "time tiles on an H100, and fit the cost model of GPUs to that",
    "torch": "time torch.compile with graphkiln beside eager PyTorch and Inductor",
    "trees": "time a random forest and boosted trees beside ONNX Runtime",
    "weights": "time and weigh products with 4-bit and 8-bit weights",
}


def positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError(f"must be at least 1, not {text}")
    return int(text)


def parse(arguments: Sequence[str]) -> argparse.Namespace:
    listed = "".join(f"\n  {name:<11}{what}" for name, what in SUBCOMMANDS.items())
    parser = argparse.ArgumentParser(
        prog="./dev bench",
        description=__doc__,
        epilog=f"subcommands (./dev bench SUBCOMMAND --help):{listed}",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    add(
        "models",
        nargs="*",
        default=models.STANDARD,
        metavar="MODEL",
        help="a name in the folder, or an .onnx or .pb file with its inputs in an .npz beside it "
        f"and, for a .pb, its outputs' names in an .outputs; or {', '.join(models.FROZEN)} "
        f"(default: {' '.join(models.STANDARD)})",
    )
    add(
        "--folder",
        type=Path,
        default=models.CACHE / "dynamo",
        help="where the named models are, or are exported to (default: build/models/dynamo)",
    )
    add(
        "--engines",
        nargs="+",
        choices=ENGINES,
        help="the first is compared with the others (default: all for the models' format)",
    )
    add("--threads", nargs="+", type=positive, default=[1, 2], metavar="N", help="default: 1 2")
    add("--rounds", type=positive, default=10, metavar="N", help="blocks per engine (default: 10)")
    add("--json", type=Path, metavar="FILE", help="also write every measurement to this file")
    add("--chart", type=Path, metavar="FILE", help="also draw the speed-ups in this SVG file")
    add("--max-isa", choices=peak.VECTOR_BYTES, help="cap graphkiln's vectors, and the peak's")
    options = parser.parse_args(arguments)
    suffix, *others = {models.path_of(name, options.folder).suffix for name in options.models}
    if others:
        parser.error("ONNX and TensorFlow models have different rivals; time them separately")
    if not options.engines:
        # pnnx cannot be trusted with just any model.
        are_standard = set(options.models) <= set(models.STANDARD)
        options.engines = DEFAULT_ENGINES[suffix] + ["ncnn"] * are_standard
    if len(set(options.engines)) < len(options.engines):
        parser.error("--engines names an engine twice")
    return options


def benchmark(options: argparse.Namespace) -> Report:
    report = Report(describe_cpu(), options.rounds)
    paths = models.find(options.models, options.folder)
    os.environ[MAX_ISA] = options.max_isa or ""
    report.core_peak_gflops = peak.core_peak_gflops(options.max_isa)
    for threads, path in itertools.product(options.threads, paths):
        label = f"{path.stem}, threads={threads}"
        try:
            comparison = compare(path, options.engines, threads, options.rounds, BLOCK_SECONDS)
        except EngineError as error:
            report.failures.append(f"{label}: {error}")
            print(f"{label}: failed", file=sys.stderr)
        else:
            report.comparisons.append(comparison)
            report.gflop[comparison.model] = peak.model_gflop(path)
            times = (f"{e} {t.latency_ms:.2f} ms" for e, t in comparison.timings.items())
            print(f"{label}: {', '.join(times)}", file=sys.stderr)
    return report


def main(arguments: Sequence[str]) -> int:
    options = parse(arguments)
    try:
        report = benchmark(options)
        print(report.markdown())
        if options.json:
            options.json.write_text(report.json() + "\n")
        if options.chart and report.comparisons:
            options.chart.write_text(chart(report.by_threads()))
    except (OSError, subprocess.CalledProcessError) as error:
        print(f"bench: {error}", file=sys.stderr)
        return 1
    return 1 if report.failures else 0


if __name__ == "__main__":
    end_workers_when_terminated()
    sys.exit(main(sys.argv[1:]))
