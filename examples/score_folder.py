"""Classify a folder of pictures with Ray Data, with one compiled model for each worker."""

import argparse
import io
import sys
from pathlib import Path
from typing import Any

import numpy as np
import ray
from numpy.typing import NDArray
from PIL import Image, ImageOps

import graphkiln

HERE = Path(__file__).parent
SIDE = 32
SUFFIXES = ["png", "jpg", "jpeg", "tif", "tiff", "bmp", "gif"]

Batch = dict[str, NDArray[Any]]


def decode(file: dict[str, Any]) -> dict[str, Any]:
    """Ray's own `read_images` ignores the EXIF orientation."""
    try:
        picture = ImageOps.exif_transpose(Image.open(io.BytesIO(file["bytes"]))).convert("RGB")
    except OSError as error:
        raise ValueError(f"{file['path']} is no picture, or is damaged") from error
    pixels = np.asarray(picture.resize((SIDE, SIDE), Image.Resampling.BILINEAR))
    return {"path": file["path"], "image": pixels}


class Classifier:
    """Ray makes one in each worker, so the model is compiled for the machine that runs it."""

    def __init__(self, model: bytes, labels: list[str], threads: int) -> None:
        shapes = {"image": ("batch", 3, SIDE, SIDE)}
        self.model = graphkiln.compile(model, threads=threads, input_shapes=shapes)
        self.labels = np.array(labels)

    def __call__(self, batch: Batch) -> Batch:
        pixels = batch["image"].transpose(0, 3, 1, 2).astype(np.float32) / 255
        probabilities = self.model.run({"image": pixels})["probabilities"]
        labels = self.labels[probabilities.argmax(1)]
        return {"path": batch["path"], "label": labels, "score": probabilities.max(1)}


def score(folder: str, workers: int, threads: int) -> Any:
    """A dataset with the path, label and score of each picture."""
    files = ray.data.read_binary_files(folder, include_paths=True, file_extensions=SUFFIXES)
    # The model travels as bytes, since other machines may not see this one's files.
    model = (HERE / "shapes.onnx").read_bytes()
    labels = (HERE / "shapes.txt").read_text().splitlines()
    return files.map(decode).map_batches(
        Classifier,
        fn_constructor_args=(model, labels, threads),
        compute=ray.data.ActorPoolStrategy(size=workers),
        num_cpus=threads,
        batch_size=64,
    )


def main(arguments: list[str]) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("folder", help="a folder that every machine of the cluster can read")
    add("--workers", type=int, default=1, help="default: %(default)s")
    add("--threads", type=int, default=1, help="of each worker (default: %(default)s)")
    options = parser.parse_args(arguments)
    try:
        for row in score(options.folder, options.workers, options.threads).iter_rows():
            print(f"{row['path']}: {row['label']} ({row['score']:.1%})")
    except (OSError, ValueError) as error:
        sys.exit(f"error: {error}")


if __name__ == "__main__":
    main(sys.argv[1:])
