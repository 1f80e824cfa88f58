"""The exported decoders, how to call each, and their prompts."""

import json
from itertools import cycle, islice
from pathlib import Path

import numpy as np
import onnx
from tokenizers import Tokenizer

from bench import models, sentences
from bench.arrays import Array
from bench.decode.engines import Export
from bench.engines import OnnxRuntime

FOLDER = models.CACHE / "decode"

# Each model's recipe in export.py, and its file.
FILES = {
    "int4": ("genai_int4", "model.onnx"),
    "gguf": ("gguf_q4_0", "model.gguf"),
    "genai_f32": ("genai_f32", "model.onnx"),
    "smollm2": ("optimum_smollm2", "model.onnx"),
    "distilgpt2": ("optimum_distilgpt2", "model.onnx"),
    "whisper": ("optimum_whisper", "decoder_with_past_model.onnx"),
    "whisper_merged": ("optimum_whisper", "decoder_model_merged.onnx"),
}
# The most tokens that each model of the plain runs can hold.
LIMITS = {
    "genai_f32": 8192,
    "smollm2": 8192,
    "distilgpt2": 1024,
    "whisper": 448,
    "whisper_merged": 448,
}


def find(name: str) -> Export:
    """Exports the model first, if it is missing."""
    recipe, file = FILES[name]
    path = FOLDER / recipe / file
    if not path.parent.is_dir():
        models.export("bench.decode.export", [recipe], FOLDER)
    if path.suffix == ".gguf":
        return Export(path)
    return describe(path, _heard(path) if name.startswith("whisper") else {})


def describe(path: Path, constants: dict[str, Array]) -> Export:
    graph = onnx.load(path, load_external_data=False).graph
    inputs, outputs = {i.name: i for i in graph.input}, [o.name for o in graph.output]
    pasts = {o: o.replace("present", "past_key_values") for o in outputs if "present" in o}
    state = {present: past for present, past in pasts.items() if past not in constants}
    empty_past = {name: _empty_past(inputs[name], path.parent) for name in state.values()}
    constants = {name: value for name, value in constants.items() if name in inputs}
    return Export(path, list(inputs), outputs, state, empty_past, constants)


def _empty_past(port: onnx.ValueInfoProto, folder: Path) -> Array:
    _, heads, _, head_size = (size.dim_value for size in port.type.tensor_type.shape.dim)
    if not head_size:  # genai's builder leaves it symbolic.
        config = json.loads((folder / "genai_config.json").read_text())
        head_size = config["model"]["decoder"]["head_size"]
    return np.zeros((1, heads, 0, head_size), np.float32)


def _heard(path: Path) -> dict[str, Array]:
    """What Whisper's decoder knows of half a minute of noise."""
    engine, first = OnnxRuntime(), path.with_name("decoder_model.onnx")
    noise = np.random.default_rng(0).standard_normal((1, 80, 3000), np.float32)
    [encoded] = engine.load(path.with_name("encoder_model.onnx"), 1)({"input_features": noise})
    feed = {"encoder_hidden_states": encoded}
    results = engine.load(first, 1)(feed | {"input_ids": np.array([english(path, 1)])})
    for port, result in zip(onnx.load(first).graph.output, results, strict=True):
        if ".encoder." in port.name:
            feed[port.name.replace("present", "past_key_values")] = result
    return feed | {"use_cache_branch": np.array([True])}


def english(model: Path, length: int) -> list[int]:
    """Tokens of a text, which is repeated if it is too short."""
    tokenizer = Tokenizer.from_file(str(model.with_name("tokenizer.json")))
    tokens = tokenizer.encode(" ".join([*sentences.CALIBRATION, *sentences.CHECK])).ids
    return list(islice(cycle(tokens), length))


def without_accuracy_levels(path: Path) -> bytes:
    """The same weights, in products that must not round their activations."""
    model = onnx.load(path)
    for node in model.graph.node:
        for attribute in list(node.attribute):
            if (node.op_type, attribute.name) == ("MatMulNBits", "accuracy_level"):
                node.attribute.remove(attribute)
    return bytes(model.SerializeToString())
