"""Downloads and exports the decoders: python -m bench.decode.export FOLDER NAME..."""

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any

from huggingface_hub import snapshot_download

from bench.arrays import Array

SMOLLM2 = "HuggingFaceTB/SmolLM2-135M-Instruct"
# genai's builder needs a newer one than optimum allows, so it is installed for that export alone.
BUILDER_TRANSFORMERS = "transformers==5.27.1"


def download(repository: str) -> Path:
    # Some repositories hold the same weights in many formats.
    patterns = ["*.json", "*.txt", "model.safetensors"]
    return Path(snapshot_download(repository, allow_patterns=patterns))


def with_genai(precision: str, folder: Path) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        install = [sys.executable, "-m", "pip", "install", "--quiet", "--no-warn-conflicts"]
        subprocess.run([*install, "--target", scratch, BUILDER_TRANSFORMERS], check=True)
        command = [sys.executable, "-m", "onnxruntime_genai.models.builder", "-p", precision]
        command += ["-e", "cpu", "-i", str(download(SMOLLM2)), "-o", str(folder)]
        command += ["-c", str(Path(scratch, "cache"))]
        subprocess.run(command, check=True, env=os.environ | {"PYTHONPATH": scratch})


def with_optimum(repository: str, task: str, folder: Path) -> None:
    command = [sys.executable, "-m", "optimum.exporters.onnx", "--task", f"{task}-with-past"]
    subprocess.run([*command, "-m", str(download(repository)), str(folder)], check=True)


def with_llama_cpp(folder: Path) -> None:
    llama = import_module("llama_cpp")
    wide, narrow = folder / "f32.gguf", folder / "model.gguf"
    write_gguf(download(SMOLLM2), wide)
    settings = llama.llama_model_quantize_default_params()
    settings.ftype = llama.LLAMA_FTYPE_MOSTLY_Q4_0
    if llama.llama_model_quantize(bytes(wide), bytes(narrow), settings):
        sys.exit(f"llama.cpp could not quantise {wide}")
    wide.unlink()


def write_gguf(source: Path, path: Path) -> None:
    gguf = import_module("gguf")
    config = json.loads((source / "config.json").read_text())
    writer = gguf.GGUFWriter(path, "llama")
    describe_llama(writer, config)
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    head_size = config["hidden_size"] // config["num_attention_heads"]
    tensors = import_module("safetensors.torch").load_file(source / "model.safetensors")
    for name, tensor in tensors.items():
        weights = tensor.float().numpy()
        if name.endswith(("q_proj.weight", "k_proj.weight")):
            weights = interleave_halves(weights, head_size)
        writer.add_tensor(names.get_name(name, try_suffixes=[".weight"]), weights)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def describe_llama(writer: Any, config: dict[str, Any]) -> None:
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])
    writer.add_vocab_size(config["vocab_size"])
    writer.add_tokenizer_model("none")  # Every engine is given tokens, not text.


def interleave_halves(weights: Array, head_size: int) -> Array:
    """The checkpoint rotates the two halves of a head, and llama.cpp rotates neighbours."""
    halves = weights.reshape(-1, 2, head_size // 2, weights.shape[1])
    return halves.swapaxes(1, 2).reshape(weights.shape)


RECIPES: dict[str, Callable[[Path], None]] = {
    "genai_int4": partial(with_genai, "int4"),
    "genai_f32": partial(with_genai, "fp32"),
    "optimum_smollm2": partial(with_optimum, SMOLLM2, "text-generation"),
    "optimum_distilgpt2": partial(with_optimum, "distilbert/distilgpt2", "text-generation"),
    "optimum_whisper": partial(with_optimum, "openai/whisper-tiny", "automatic-speech-recognition"),
    "gguf_q4_0": with_llama_cpp,
}


def main(parent: Path, names: list[str]) -> None:
    parent.mkdir(parents=True, exist_ok=True)
    for name in names:
        # A folder gets its name last, so an interrupted export is not taken for a model.
        with tempfile.TemporaryDirectory(dir=parent) as scratch:
            folder = Path(scratch, name)
            folder.mkdir()
            RECIPES[name](folder)
            folder.rename(parent / name)


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2:])
