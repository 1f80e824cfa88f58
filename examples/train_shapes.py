"""Train shapes.onnx, a small network that names the shape in a picture, on pictures drawn here.

Also writes shapes.txt, the names of its classes, and star.png, a picture that it has not seen.
Needs torch, onnx and pillow; downloads nothing.
"""

from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image, ImageDraw
from torch import Tensor, nn

HERE = Path(__file__).parent
SIDE = 32
EPOCHS = 8
BATCH = 64


def polygon(corners: int, radii: tuple[float, ...] = (1,)) -> NDArray[np.complex128]:
    """Evenly spaced corners in the complex plane, at distances that cycle through `radii`."""
    directions = np.exp(2j * np.pi * np.arange(corners) / corners)
    return np.asarray(directions * np.resize(radii, corners))


CROSS_ARM = np.array([0.95 - 0.3j, 0.95 + 0.3j, 0.3 + 0.3j])
OUTLINES = {
    "circle": polygon(48),
    "triangle": polygon(3),
    "square": polygon(4),
    "star": polygon(10, (1, 0.42)),
    "cross": np.concatenate([CROSS_ARM * 1j**quarter for quarter in range(4)]),
}


def draw(shape: str, random: np.random.Generator) -> Image.Image:
    """The shape at a random place, size and angle, light on dark or dark on light."""
    side = 4 * SIDE
    dark, light = random.integers(0, 110, 3), random.integers(146, 256, 3)
    paper, ink = (tuple(colour.tolist()) for colour in random.permutation([dark, light]))
    radius = random.uniform(0.25, 0.47) * side
    centre = complex(*random.uniform(radius, side - radius, 2))
    corners = centre + OUTLINES[shape] * radius * np.exp(2j * np.pi * random.random())
    picture = Image.new("RGB", (side, side), paper)
    ImageDraw.Draw(picture).polygon([(z.real, z.imag) for z in corners], ink)
    return picture


def dataset(count: int, random: np.random.Generator) -> tuple[Tensor, Tensor]:
    labels = random.integers(len(OUTLINES), size=count)
    pictures = [draw(list(OUTLINES)[label], random).resize((SIDE, SIDE)) for label in labels]
    pixels = np.array(pictures, np.float32).transpose(0, 3, 1, 2) / 255
    return torch.from_numpy(pixels), torch.from_numpy(labels)


def network() -> nn.Module:
    layers = []
    for inputs, outputs, stride in (3, 16, 2), (16, 32, 2), (32, 32, 1), (32, 64, 2):
        layers += [nn.Conv2d(inputs, outputs, 3, stride, 1), nn.BatchNorm2d(outputs), nn.ReLU()]
    head = nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(64, len(OUTLINES))
    return nn.Sequential(*layers, *head)


def train(model: nn.Module, pixels: Tensor, labels: Tensor) -> None:
    batches = [b for _ in range(EPOCHS) for b in torch.randperm(len(labels)).split(BATCH)]
    optimiser = torch.optim.AdamW(model.parameters())
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 0.01, total_steps=len(batches))
    for batch in batches:
        optimiser.zero_grad()
        nn.functional.cross_entropy(model(pixels[batch]), labels[batch]).backward()
        optimiser.step()
        schedule.step()


def main() -> None:
    torch.set_num_threads(1)
    torch.manual_seed(0)
    random = np.random.default_rng(0)
    model = network()
    train(model, *dataset(6400, random))
    model = nn.Sequential(model, nn.Softmax(1)).eval()

    pixels, labels = dataset(1000, random)
    print(f"accuracy on new pictures: {(model(pixels).argmax(1) == labels).float().mean():.1%}")

    # The TorchScript exporter, since the newer one records this machine's paths in the file.
    torch.onnx.export(
        model,
        (pixels[:1],),
        HERE / "shapes.onnx",
        input_names=["image"],
        output_names=["probabilities"],
        opset_version=18,
        dynamo=False,
    )
    (HERE / "shapes.txt").write_text("".join(f"{name}\n" for name in OUTLINES))
    draw("star", random).save(HERE / "star.png", optimize=True)


if __name__ == "__main__":
    main()
