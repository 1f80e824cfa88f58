"""Export one real architecture, with seeded random weights, and the inputs to check it on."""

import argparse
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import torch
import transformers as hf
from torch import Tensor, nn

from bench.arrays import TOLERANCE, Array, relative_error
from bench.engines import OnnxRuntime
from bench.export_models import Detector, settle
from bench.real.catalogue import Feed, save_runs

LAYERS = 2
JITTER = 1e-5  # About a hundred roundings of an f32.
DRAWS = 50


@dataclass(frozen=True)
class Recipe:
    model: nn.Module
    outputs: list[str]
    axes: dict[str, dict[int, str]]  # The symbolic sizes of each input.
    draw: Callable[..., dict[str, Tensor]]  # Random inputs, for an entry of `runs`.
    runs: Sequence[tuple[float, ...]]  # The first is traced, so none of its sizes is 0 or 1.
    dynamo: bool = True


class Call(nn.Module):
    """Gives a model the flat list of inputs and outputs that a file has."""

    def __init__(self, model: nn.Module, call: Callable[..., Sequence[Tensor]]) -> None:
        super().__init__()
        self.model, self.call = model, call

    def forward(self, *inputs: Tensor) -> tuple[Tensor, ...]:
        return tuple(self.call(self.model, *inputs))


def rt_detr() -> Recipe:
    backbone = hf.RTDetrResNetConfig(
        layer_type="basic", depths=[1] * 4, hidden_sizes=[64, 128, 256, 512], out_indices=[2, 3, 4]
    )
    config = hf.RTDetrConfig(
        backbone_config=backbone,
        freeze_backbone_batch_norms=False,
        encoder_in_channels=[128, 256, 512],
        hidden_expansion=0.5,
        decoder_layers=LAYERS,
        num_queries=30,
        num_labels=80,
    )
    inner = hf.RTDetrForObjectDetection(config)
    for layer in inner.modules():
        if isinstance(layer, nn.Linear):
            layer.reset_parameters()  # Several start as zeros, which would hide what feeds them.
    model = Call(inner, lambda net, x: [(y := net(x)).logits, y.pred_boxes]).eval()
    settle(model, torch.rand(2, 3, 256, 256))
    return Recipe(
        model,
        outputs=["logits", "boxes"],
        axes={"pixels": {0: "batch", 2: "height", 3: "width"}},
        draw=lambda batch, height, width: {"pixels": torch.rand(batch, 3, height, width)},
        runs=[(2, 256, 320), (1, 640, 640), (1, 352, 224)],
        dynamo=False,
    )


def clip() -> Recipe:
    layers = {"num_hidden_layers": LAYERS}
    config = hf.CLIPConfig(text_config=layers, vision_config=layers)

    def call(net: nn.Module, ids: Tensor, pixels: Tensor, mask: Tensor) -> list[Tensor]:
        result = net(input_ids=ids, pixel_values=pixels, attention_mask=mask)
        return [result.logits_per_image, result.text_embeds, result.image_embeds]

    def draw(texts: int, length: int, images: int) -> dict[str, Tensor]:
        ids, mask = torch.randint(40000, (texts, length)), torch.ones(texts, length).long()
        ids[:, -2], mask[:, -1] = config.text_config.eos_token_id, 0
        return {"ids": ids, "pixels": torch.randn(images, 3, 224, 224), "mask": mask}

    text = {0: "texts", 1: "length"}
    return Recipe(
        Call(hf.CLIPModel(config), call),
        outputs=["logits", "text_embeds", "image_embeds"],
        axes={"ids": text, "pixels": {0: "images"}, "mask": text},
        draw=draw,
        runs=[(3, 9, 2), (1, 77, 1), (5, 20, 3)],
    )


def whisper_encoder() -> Recipe:
    encoder = hf.WhisperModel(hf.WhisperConfig(encoder_layers=LAYERS, decoder_layers=1)).encoder
    return Recipe(
        Call(encoder, lambda net, features: [net(features).last_hidden_state]),
        outputs=["hidden"],
        axes={"features": {0: "batch"}},
        draw=lambda batch: {"features": torch.randn(batch, 80, 3000)},
        runs=[(2,), (1,), (3,)],
    )


def gpt2() -> Recipe:
    cached = [f"{layer}.{part}" for layer in range(LAYERS) for part in ("key", "value")]

    def call(
        net: nn.Module, ids: Tensor, mask: Tensor, positions: Tensor, *past: Tensor
    ) -> list[Tensor]:
        cache = hf.DynamicCache()
        for layer in range(LAYERS):
            cache.update(past[2 * layer], past[2 * layer + 1], layer)
        logits = net(ids, past_key_values=cache, attention_mask=mask, position_ids=positions).logits
        return [logits, *(part for layer in cache.layers for part in (layer.keys, layer.values))]

    def draw(batch: int, length: int, past: int) -> dict[str, Tensor]:
        return {
            "ids": torch.randint(50257, (batch, length)),
            "mask": torch.ones(batch, past + length).long(),
            "positions": torch.arange(past, past + length).repeat(batch, 1),
        } | {f"past.{name}": torch.randn(batch, 12, past, 64) for name in cached}

    tokens = {0: "batch", 1: "length"}
    return Recipe(
        Call(hf.GPT2LMHeadModel(hf.GPT2Config(n_layer=LAYERS)), call),
        outputs=["logits", *(f"present.{name}" for name in cached)],
        axes={"ids": tokens, "mask": {0: "batch", 1: "total"}, "positions": tokens}
        | {f"past.{name}": {0: "batch", 2: "past"} for name in cached},
        draw=draw,
        runs=[(2, 5, 7), (1, 32, 0), (1, 1, 100)],
    )


class Suppress(torch.autograd.Function):
    """ONNX's NonMaxSuppression, which torch lacks. Tracing needs only its result's type."""

    @staticmethod
    def forward(*_: Any) -> Tensor:
        return torch.zeros(2, 3, dtype=torch.int64)

    @staticmethod
    def symbolic(graph: Any, *inputs: Any) -> Any:
        return graph.op("NonMaxSuppression", *inputs)


def detect(net: nn.Module, image: Tensor, threshold: Tensor) -> list[Tensor]:
    rows = net(image.permute(2, 0, 1)[None].float() / 255)[0][0].T
    cells = []
    for stride in (8, 16, 32):
        ys, xs = (torch.arange(size // stride) + 0.5 for size in image.shape[:2])
        cells.append(stride * torch.stack(torch.meshgrid(xs, ys, indexing="xy"), -1).flatten(0, 1))
    centres, sides = torch.cat(cells), 64 * rows[:, :4]
    boxes = torch.cat([centres - sides[:, :2], centres + sides[:, 2:]], 1)
    scores, labels = rows[:, 4:].max(1)
    limits = torch.tensor([20]), torch.tensor([0.45]), threshold
    kept = Suppress.apply(boxes[None], scores[None, None], *limits)[:, 2]
    return [boxes[kept], scores[kept], labels[kept]]


def detector_nms() -> Recipe:
    inner = Detector(16).eval()
    settle(inner, torch.rand(1, 3, 320, 320))
    for head in inner.classes:
        nn.init.normal_(head[-1].weight, std=0.2)  # Spreads the scores.
    return Recipe(
        Call(inner, detect),
        outputs=["boxes", "scores", "labels"],
        axes={"image": {0: "height", 1: "width"}, "threshold": {}},
        draw=lambda height, width, threshold: {
            "image": torch.randint(256, (height, width, 3), dtype=torch.uint8),
            "threshold": torch.tensor([threshold]),
        },
        runs=[(320, 320, 0.25), (480, 640, 0.25), (64, 96, 0.25), (320, 320, 1.0)],
        dynamo=False,
    )


RECIPES = {make.__name__: make for make in (rt_detr, clip, whisper_encoder, gpt2, detector_nms)}


def write_model(recipe: Recipe, path: Path) -> None:
    example = recipe.draw(*recipe.runs[0])
    if recipe.dynamo:
        sizes: dict[str, Any] = {"dynamic_shapes": (tuple(recipe.axes.values()),)}
    else:
        sizes = {"dynamic_axes": recipe.axes}
    torch.onnx.export(
        recipe.model.eval(), tuple(example.values()), str(path), input_names=list(example),
        output_names=recipe.outputs, opset_version=18, dynamo=recipe.dynamo, external_data=False,
        verbose=False, **sizes,
    )  # fmt: skip


def jittered(path: Path) -> bytes:
    """The model with each weight changed by a little more than rounding would."""
    model, random = onnx.load(path), np.random.default_rng(0)
    for tensor in model.graph.initializer:
        if tensor.data_type == onnx.TensorProto.FLOAT and len(tensor.dims) > 1:
            weights: Array = onnx.numpy_helper.to_array(tensor)
            noise = random.standard_normal(weights.shape, np.float32)
            tensor.raw_data = (weights * (1 + JITTER * noise)).tobytes()
    content: bytes = model.SerializeToString()
    return content


def draw_runs(recipe: Recipe, path: Path) -> list[Feed]:
    """Inputs on which no near-tie in a TopK or an NMS decides the result."""
    engine = OnnxRuntime()
    exact, nearby = engine.load(path, 1), engine.load(jittered(path), 1)

    def draw(sizes: tuple[float, ...]) -> Feed:
        for _ in range(DRAWS):
            feed = {name: tensor.numpy() for name, tensor in recipe.draw(*sizes).items()}
            if relative_error(nearby(feed), exact(feed)) < TOLERANCE / 2:
                return feed
        raise SystemExit(f"{path}: rounding decides the result on {DRAWS} inputs of sizes {sizes}")

    return [draw(sizes) for sizes in recipe.runs]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("name", choices=RECIPES)
    parser.add_argument("model", type=Path)
    options = parser.parse_args()
    torch.manual_seed(0)
    recipe = RECIPES[options.name]()
    write_model(recipe, options.model)
    save_runs(options.model, draw_runs(recipe, options.model))


if __name__ == "__main__":
    main()
