"""Compare trained models in narrow types with themselves in f32, on unseen inputs."""

import argparse
import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

import graphkiln
from bench import sentences
from bench.arrays import Array
from bench.models import CACHE
from bench.real import catalogue
from bench.real.catalogue import Feed
from bench.report import table
from examples.detect import letterbox
from graphkiln._boxes import decode_yolox

MIN_COSINE = {"int8": 0.98, "bf16": 0.999}
MIN_IOU = 0.9


@dataclass(frozen=True)
class Case:
    name: str
    model: Path
    samples: list[Feed]  # For calibration.
    measure: str
    agreement: Callable[[graphkiln.Model, graphkiln.Model], float]


def narrowed(case: Case, precision: str, options: argparse.Namespace) -> graphkiln.Model:
    if precision == "bf16":
        model = graphkiln.compile(case.model, precision="bf16")
        if model.precision != "bf16":
            raise ValueError("this processor cannot multiply in bf16; pass --precisions int8")
        return model
    exact = graphkiln.compile(case.model)
    return graphkiln.quantize_int8(
        exact, case.samples, estimator=options.estimator, max_error=options.max_error
    )


def minilm(model: Path) -> Case:
    """The agreement is the lowest cosine between a sentence's two embeddings."""
    from tokenizers import Tokenizer

    vocabulary = CACHE / "real" / "minilm" / "tokenizer.json"
    if not vocabulary.is_file():
        vocabulary.parent.mkdir(parents=True, exist_ok=True)
        catalogue.download(catalogue.MINILM, vocabulary.name, vocabulary)
    tokenizer = Tokenizer.from_file(str(vocabulary))

    def feed(sentence: str) -> Feed:
        padded = tokenizer.encode(sentence)
        ids = np.array([padded.ids[: sum(padded.attention_mask)]], np.int64)
        return {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": ids * 0}

    def embedding(encoder: graphkiln.Model, sentence: str) -> Array:
        mean: Array = encoder.run(feed(sentence))["last_hidden_state"][0].mean(0)
        return mean / float(np.linalg.norm(mean))

    def agreement(exact: graphkiln.Model, narrow: graphkiln.Model) -> float:
        return min(float(embedding(exact, s) @ embedding(narrow, s)) for s in sentences.CHECK)

    return Case("minilm", model, [feed(s) for s in sentences.CALIBRATION], "cosine", agreement)


def ultraface_input(picture: Image.Image, height: int, width: int) -> Array:
    pixels = np.asarray(picture.resize((width, height), Image.Resampling.BILINEAR), np.float32)
    return (pixels.transpose(2, 0, 1)[None] - 127) / 128


def ultraface_boxes(outputs: Feed, _height: int, _width: int) -> tuple[Array, Array]:
    return outputs["boxes"][0], outputs["scores"][0, :, 1:]  # The first class is the background.


def yolox_input(picture: Image.Image, height: int, width: int) -> Array:
    return letterbox(picture, height, width)[0]


def yolox_boxes(outputs: Feed, height: int, width: int) -> tuple[Array, Array]:
    [rows] = outputs.values()
    return decode_yolox(rows[0], height, width)


DETECTORS = {"ultraface": (ultraface_input, ultraface_boxes), "yolox": (yolox_input, yolox_boxes)}


def detector(name: str, model: Path, picture: Path, calibration: Sequence[Path]) -> Case:
    """The agreement is the IoU of the two best boxes, or 0 if their classes differ."""
    prepare, decode = DETECTORS[name]
    [image] = graphkiln.compile(model, target="ref").inputs
    height, width = map(int, (image.shape or ())[2:])

    def feed(path: Path) -> Feed:
        upright = ImageOps.exif_transpose(Image.open(path)).convert("RGB")
        return {image.name: prepare(upright, height, width)}

    def best(finder: graphkiln.Model) -> tuple[Array, int]:
        boxes, scores = decode(finder.run(feed(picture)), height, width)
        row, label = np.unravel_index(scores.argmax(), scores.shape)
        return boxes[row], int(label)

    def agreement(exact: graphkiln.Model, narrow: graphkiln.Model) -> float:
        (box, label), (other_box, other_label) = best(exact), best(narrow)
        return iou(box, other_box) if label == other_label else 0

    return Case(name, model, [feed(path) for path in calibration], "IoU", agreement)


def iou(a: Array, b: Array) -> float:
    shared = (np.minimum(a[2:], b[2:]) - np.maximum(a[:2], b[:2])).clip(0).prod()
    return float(shared / ((a[2:] - a[:2]).prod() + (b[2:] - b[:2]).prod() - shared))


def cases(options: argparse.Namespace) -> Iterator[Case]:
    yield minilm(options.minilm or catalogue.find("minilm"))
    for name in DETECTORS:
        if model := getattr(options, name):
            yield detector(name, model, options.picture, options.calibration)


def parse(arguments: Sequence[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="./dev bench accuracy", description=__doc__)
    add = parser.add_argument
    add("--minilm", type=Path, metavar="FILE", help="all-MiniLM-L6-v2 (default: download it)")
    add("--ultraface", type=Path, metavar="FILE", help="UltraFace, such as version-RFB-320.onnx")
    add("--yolox", type=Path, metavar="FILE", help="a YOLOX model with undecoded outputs")
    add("--picture", type=Path, metavar="FILE", help="what the detectors are checked on")
    add("--calibration", type=Path, nargs="+", metavar="FILE", help="other pictures, for int8")
    add("--precisions", nargs="+", choices=MIN_COSINE, default=list(MIN_COSINE))
    add("--estimator", default="mse", help="as for quantize_int8 (default: %(default)s)")
    add("--max-error", type=float, default=0.1, help="likewise; inf for none (default: 0.1)")
    options = parser.parse_args(arguments)
    if (options.ultraface or options.yolox) and not (options.picture and options.calibration):
        parser.error("a detector needs --picture and --calibration")
    return options


def main(arguments: Sequence[str]) -> int:
    options = parse(arguments)
    rows = [["model", "precision", "layers in int8", "measure", "result"]]
    failures = []
    try:
        for case in cases(options):
            for precision in options.precisions:
                narrow = narrowed(case, precision, options)
                result = case.agreement(graphkiln.compile(case.model), narrow)
                least = MIN_COSINE[precision] if case.measure == "cosine" else MIN_IOU
                if not result >= least:
                    failures.append(f"{case.name} in {precision}: {case.measure} is below {least}")
                layers = narrow.quantization.layers if narrow.quantization else ()
                share = f"{sum(x.is_int8 for x in layers)} of {len(layers)}" if layers else ""
                rows.append([case.name, precision, share, case.measure, f"{result:.5f}"])
    except (OSError, ValueError, graphkiln.Error, catalogue.Unavailable) as error:
        print(f"bench accuracy: {error}", file=sys.stderr)
        return 1
    print(table(rows))
    for failure in failures:
        print(f"bench accuracy: {failure}", file=sys.stderr)
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
