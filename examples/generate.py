"""Stream a language model's answer, from a folder that onnxruntime-genai's builder has written.

If the folder has a chat template, jinja2 renders it with the prompt as the user's only message.
Otherwise, or with --raw, the model continues the prompt as it is.
"""

import argparse
import json
import sys
from collections.abc import Iterator
from importlib import import_module
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from tokenizers import Tokenizer
from tokenizers.decoders import DecodeStream

import graphkiln


def read_json(path: Path) -> Any:
    try:
        return json.loads(path.read_bytes())
    except ValueError as error:
        raise ValueError(f"{path} is not JSON: {error}") from error


def as_chat(folder: Path, prompt: str) -> str | None:
    settings, separate = folder / "tokenizer_config.json", folder / "chat_template.jinja"
    names = read_json(settings) if settings.is_file() else {}  # Templates use bos_token and such.
    template = separate.read_text("utf-8") if separate.is_file() else names.get("chat_template")
    if not template:
        return None
    try:
        # A template is a program, and comes with a download.
        sandbox = import_module("jinja2.sandbox").SandboxedEnvironment
        chat = sandbox(trim_blocks=True, lstrip_blocks=True).from_string(template)
        messages = [{"role": "user", "content": prompt}]
        return str(chat.render(names, messages=messages, add_generation_prompt=True))
    except Exception as error:
        raise ValueError(
            f"{folder}: cannot apply the chat template ({error}); try --raw"
        ) from error


def choose(logits: NDArray[Any], temperature: float, random: np.random.Generator) -> int:
    # The largest after adding Gumbel noise is a sample from the softmax.
    noise = temperature * random.gumbel(size=logits.shape) if temperature else 0
    return int((logits + noise).argmax())


def continuation(
    model: graphkiln.Model, config: Any, tokens: list[int], temperature: float, seed: int | None
) -> Iterator[int]:
    """The tokens that follow, until the end of the text or of the model's context."""
    decoder, types = config["decoder"], {port.name: port.dtype for port in model.inputs}
    pasts, presents = decoder["inputs"], decoder["outputs"]
    state = {
        presents[f"present_{kind}_names"] % layer: pasts[f"past_{kind}_names"] % layer
        for layer in range(decoder["num_hidden_layers"])
        for kind in ("key", "value")
    }
    session = model.session(state)
    # Only the first run gives a past, an empty one. After that it stays inside the session.
    empty = (1, decoder["num_key_value_heads"], 0, decoder["head_size"])
    past = {name: np.zeros(empty, types[name]) for name in state.values()}
    random, length = np.random.default_rng(seed), len(tokens)
    while length < config["context_length"]:
        known = {
            "input_ids": tokens,
            "attention_mask": np.ones(length),
            "position_ids": np.arange(length - len(tokens), length),
        }
        inputs = {name: np.array([x], types[name]) for name, x in known.items() if name in types}
        token = choose(session.run(inputs | past)["logits"][0, -1], temperature, random)
        if token in np.atleast_1d(config["eos_token_id"]):
            return
        yield token
        tokens, past, length = [token], {}, length + 1


def answer(options: argparse.Namespace) -> Iterator[str]:
    folder = options.folder
    for name in ("genai_config.json", "tokenizer.json", "model.onnx"):
        if not (folder / name).is_file():
            raise ValueError(f"{folder} has no {name}; name a folder made by onnxruntime-genai")
    config = read_json(folder / "genai_config.json")["model"]
    try:
        tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
    except Exception as error:  # It raises nothing more specific.
        raise ValueError(f"{folder / 'tokenizer.json'} is no tokenizer: {error}") from error
    chat = None if options.raw else as_chat(folder, options.prompt)
    prompt = tokenizer.encode(chat or options.prompt, add_special_tokens=not chat).ids
    limit = config["context_length"]
    if not 0 < len(prompt) < limit:
        raise ValueError(f"the prompt has {len(prompt)} tokens, but must have 1 to {limit - 1}")
    model = graphkiln.compile(folder / "model.onnx", threads=options.threads)
    tokens = continuation(model, config, prompt, options.temperature, options.seed)
    # A token may end inside a character. The stream then holds it back until the rest comes.
    stream = DecodeStream(prompt, skip_special_tokens=True)
    for token in islice(tokens, options.max_tokens):
        yield stream.step(tokenizer, token) or ""


def main(arguments: list[str]) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("folder", type=Path, help="with model.onnx, tokenizer.json and genai_config.json")
    add("prompt")
    add("--raw", action="store_true", help="do not apply the chat template")
    add("--max-tokens", type=int, default=256, metavar="N", help="default: %(default)s")
    add("--temperature", type=float, default=0, metavar="T", help="default: 0, which is greedy")
    add("--seed", type=int, metavar="N", help="makes sampling repeatable")
    add("--threads", type=int, metavar="N", help="default: all")
    options = parser.parse_args(arguments)
    if not (options.max_tokens >= 0 and options.temperature >= 0):
        parser.error("--max-tokens and --temperature must be 0 or more")
    try:
        for text in answer(options):
            print(text, end="", flush=True)
    except KeyError as error:
        sys.exit(f"error: {options.folder} is not a plain text decoder: it lacks {error}")
    except (OSError, ValueError, graphkiln.Error) as error:
        sys.exit(f"error: {error}")
    print()


if __name__ == "__main__":
    main(sys.argv[1:])
