"""Find the objects in a picture with a YOLOX model, print them, and draw their boxes."""

import argparse
import sys
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont, ImageOps

import graphkiln
from graphkiln._boxes import Floats, decode_yolox, suppress

DEFAULT_SIDE = 640
MAX_OVERLAP = 0.45
COLOURS = ("lime", "cyan", "yellow", "orange", "violet", "salmon")


@dataclass(frozen=True)
class Detection:
    label: str
    score: float
    box: tuple[int, int, int, int]  # Left, top, right and bottom, in the picture's pixels.


def letterbox(picture: Image.Image, height: int, width: int) -> tuple[Floats, float]:
    """YOLOX's input and the picture's scale in it: at the top left, on grey, as BGR of 0 to 255."""
    scale = min(height / picture.height, width / picture.width)
    size = max(1, round(picture.width * scale)), max(1, round(picture.height * scale))
    canvas = Image.new("RGB", (width, height), (114, 114, 114))
    canvas.paste(picture.resize(size, Image.Resampling.BILINEAR))
    return np.asarray(canvas, np.float32).transpose(2, 0, 1)[None, ::-1], scale


def detect(
    model: graphkiln.Model, picture: Image.Image, labels: list[str], min_score: float
) -> list[Detection]:
    image = model.inputs[0]
    if image.shape is None or len(image.shape) != 4:
        raise ValueError(f"the model takes {image.shape}, but YOLOX takes [1, 3, height, width]")
    height, width = (size if isinstance(size, int) else DEFAULT_SIDE for size in image.shape[2:])
    pixels, scale = letterbox(picture, height, width)

    output = model.run({image.name: pixels})[model.outputs[0].name]

    boxes, scores = decode_yolox(output[0], height, width)
    if scores.shape[1] != len(labels):
        raise ValueError(
            f"the model has {scores.shape[1]} classes, but there are {len(labels)} names; "
            "give its names with --labels"
        )
    corners = (boxes / scale).clip(0, picture.size * 2).round().astype(int)
    return [
        Detection(labels[scores[i].argmax()], float(scores[i].max()), tuple(corners[i].tolist()))
        for i in suppress(boxes, scores.max(1), min_score, MAX_OVERLAP)
    ]


def draw(picture: Image.Image, detections: list[Detection]) -> None:
    canvas = ImageDraw.Draw(picture)
    line = max(2, max(picture.size) // 200)
    font = ImageFont.load_default(8 * line)
    # The best is drawn last, on top.
    for rank, found in reversed(list(enumerate(detections))):
        colour = COLOURS[rank % len(COLOURS)]
        text = f"{found.label} {found.score:.0%}"
        left, top = found.box[:2]
        _, _, right, bottom = canvas.textbbox((left + line, top), text, font)
        canvas.rectangle(found.box, outline=colour, width=line)
        canvas.rectangle((left, top, right + line, bottom + line), colour)
        canvas.text((left + line, top), text, "black", font)


def read_labels(path: Path) -> list[str]:
    """A blank line before the last name is a class without one, so later names keep their place."""
    try:
        text = path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise ValueError(f"{path} is not UTF-8; save it in that encoding") from None
    return [line.strip() for line in text.rstrip().splitlines()]


def main(arguments: list[str]) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("model", type=Path, help="a YOLOX model in ONNX format, with undecoded outputs")
    add("picture", type=Path)
    add("-o", "--output", type=Path, default="detections.png", help="default: %(default)s")
    add("--min-score", type=float, default=0.4, help="default: %(default)s")
    add(
        "--labels",
        type=Path,
        default=Path(__file__).with_name("coco.txt"),
        help="a file with one class name on each line (default: those of COCO)",
    )
    options = parser.parse_args(arguments)
    try:
        picture = ImageOps.exif_transpose(Image.open(options.picture)).convert("RGB")
        labels = read_labels(options.labels)
        detections = detect(graphkiln.compile(options.model), picture, labels, options.min_score)
        for found in detections:
            print(f"{found.label} {found.score:.0%} at {found.box}")
        draw(picture, detections)
        picture.save(options.output)
    except (OSError, ValueError, graphkiln.Error) as error:
        sys.exit(f"error: {error}")
    print(f"found {len(detections)}; wrote {options.output}")


if __name__ == "__main__":
    main(sys.argv[1:])
