"""Compare the error of precision="f16" with that of rounding operands, on trained weights."""

import argparse
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto, helper
from PIL import Image

import graphkiln
from bench import sentences
from bench.arrays import Array
from bench.engines import OnnxRuntime
from bench.models import CACHE
from bench.real import catalogue
from bench.real.catalogue import Feed
from bench.report import table
from examples.detect import letterbox

MAX_RATIO = 2
TEXT = " ".join(sentences.CHECK[:6])
SMOLLM2 = "HuggingFaceTB/SmolLM2-135M-Instruct"
VISION = {"resnet50": "microsoft/resnet-50", "dinov2": "facebook/dinov2-small"}


def with_rounded_operands(path: Path) -> bytes:
    """The model with both operands of each dense layer and ungrouped convolution rounded to f16."""
    model = onnx.load(path)
    weights = {tensor.name for tensor in model.graph.initializer}
    nodes = []
    for node in model.graph.node:
        is_grouped = any(a.name == "group" and a.i > 1 for a in node.attribute)
        is_dense = node.op_type in {"MatMul", "Gemm"} and node.input[1] in weights
        if is_dense or (node.op_type == "Conv" and not is_grouped):
            for index, name in enumerate(node.input[:2]):
                half, rounded = (f"{node.output[0]}/{index}/{x}" for x in ("half", "rounded"))
                nodes.append(helper.make_node("Cast", [name], [half], to=TensorProto.FLOAT16))
                nodes.append(helper.make_node("Cast", [half], [rounded], to=TensorProto.FLOAT))
                node.input[index] = rounded
        nodes.append(node)
    graph = model.graph
    rebuilt = helper.make_graph(nodes, graph.name, graph.input, graph.output, graph.initializer)
    graph.CopyFrom(rebuilt)
    return bytes(model.SerializeToString())


def exported(name: str, repository: str, x: Array) -> tuple[str, Path, Feed]:
    """A model of the hub, whose output is its last hidden state."""
    path = CACHE / "rounding" / f"{name}-{x.shape[-1]}.onnx"
    if not path.is_file():
        import torch
        import transformers

        from bench.export_models import FirstOutput, write_onnx

        path.parent.mkdir(parents=True, exist_ok=True)
        model = transformers.AutoModel.from_pretrained(
            repository, cache_dir=CACHE / "hub", dtype=torch.float32
        )
        model.config.use_cache = False
        unfinished = path.with_suffix(".part")
        write_onnx(FirstOutput(model).eval(), torch.from_numpy(x), unfinished, dynamo=True)
        unfinished.rename(path)
    return name, path, {"x": x}


def tokens(repository: str) -> Array:
    import transformers

    tokenizer = transformers.AutoTokenizer.from_pretrained(repository, cache_dir=CACHE / "hub")
    return np.array([tokenizer(TEXT)["input_ids"]], np.int64)


def cases(picture: Image.Image, yolox: Path | None) -> Iterator[tuple[str, Path, Feed]]:
    ids = tokens(catalogue.MINILM)
    feed = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": ids * 0}
    yield "minilm", catalogue.find("minilm"), feed
    pixels = np.asarray(picture.resize((224, 224)), np.float32).transpose(2, 0, 1)[None] / 255
    for name, repository in VISION.items():
        yield exported(name, repository, np.ascontiguousarray((pixels - 0.45) / 0.226))
    yield exported("smollm2", SMOLLM2, tokens(SMOLLM2))
    if yolox:
        [image] = graphkiln.compile(yolox, target="ref").inputs
        height, width = map(int, (image.shape or ())[2:])
        yield "yolox", yolox, {image.name: letterbox(picture, height, width)[0]}


def errors(path: Path, feed: Feed) -> tuple[float, float]:
    """Of graphkiln and of rounding: the relative 2-norm of the first output's error."""
    oracle = OnnxRuntime()
    exact = oracle.load(path, 2, optimise=False)(feed)[0]
    rounded = oracle.load(with_rounded_operands(path), 2, optimise=False)(feed)[0]
    ours = next(iter(graphkiln.compile(path, precision="f16").run(feed).values()))
    size = np.linalg.norm(exact)
    return float(np.linalg.norm(ours - exact) / size), float(np.linalg.norm(rounded - exact) / size)


def main(arguments: Sequence[str]) -> int:
    parser = argparse.ArgumentParser(prog="./dev bench rounding", description=__doc__)
    parser.add_argument("picture", type=Path, help="what the vision models are shown")
    parser.add_argument("--yolox", type=Path, metavar="FILE", help="also this YOLOX model")
    options = parser.parse_args(arguments)
    rows = [["model", "graphkiln", "operands rounded to f16", "ratio"]]
    worst = 0.0
    try:
        for name, path, feed in cases(Image.open(options.picture).convert("RGB"), options.yolox):
            ours, theirs = errors(path, feed)
            worst = max(worst, ours / theirs)
            rows.append([name, f"{ours:.1e}", f"{theirs:.1e}", f"{ours / theirs:.2f}"])
    except (OSError, graphkiln.Error, catalogue.Unavailable) as error:
        print(f"bench rounding: {error}", file=sys.stderr)
        return 1
    print(table(rows))
    return int(worst > MAX_RATIO)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
