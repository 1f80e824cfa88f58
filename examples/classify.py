"""Name the shape in a picture with shapes.onnx, and say how long that takes."""

import argparse
import statistics
import sys
import time
import timeit
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

import graphkiln

HERE = Path(__file__).parent


def classify(path: Path) -> None:
    picture = ImageOps.exif_transpose(Image.open(path)).convert("RGB").resize((32, 32))
    inputs = {"image": np.asarray(picture, np.float32).transpose(2, 0, 1)[None] / 255}

    begin = time.perf_counter()
    model = graphkiln.compile(HERE / "shapes.onnx")
    compile_time = time.perf_counter() - begin

    probabilities = model.run(inputs)["probabilities"][0]
    name = (HERE / "shapes.txt").read_text().splitlines()[probabilities.argmax()]
    latency = statistics.median(timeit.repeat(lambda: model.run(inputs), number=1, repeat=200))

    print(f"{path.name}: {name} ({probabilities.max():.1%})")
    print(f"compiled in {compile_time * 1e3:.0f} ms; median latency {latency * 1e3:.3f} ms")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("picture", type=Path, nargs="?", default=HERE / "star.png")
    try:
        classify(parser.parse_args().picture)
    except (OSError, graphkiln.Error) as error:
        sys.exit(f"error: {error}")


if __name__ == "__main__":
    main()
