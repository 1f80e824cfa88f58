"""The decoders, behind one interface. Each imports its library only when it is created."""

import ctypes
import json
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from importlib import import_module
from pathlib import Path

import numpy as np

from bench.arrays import Array
from bench.engines import OnnxRuntime


@dataclass(frozen=True)
class Export:
    """A decoder's file, and what a caller must know of it. Workers thus need not import onnx."""

    path: Path
    inputs: list[str] = field(default_factory=list)
    outputs: list[str] = field(default_factory=list)
    state: dict[str, str] = field(default_factory=dict)  # The input that each output becomes.
    empty_past: dict[str, Array] = field(default_factory=dict)
    constants: dict[str, Array] = field(default_factory=dict)  # Given in every run.

    def feed(self, tokens: Sequence[int], past_length: int) -> dict[str, Array]:
        """The inputs of a run, but for the state."""
        known = {
            "input_ids": np.array([tokens], np.int64),
            "attention_mask": np.ones((1, past_length + len(tokens)), np.int64),
            "position_ids": past_length + np.arange(len(tokens))[None],
        }
        return {name: known[name] for name in known if name in self.inputs} | self.constants


@dataclass(frozen=True)
class Settings:
    threads: int
    max_length: int
    max_isa: str | None = None
    target: str = "cpu"  # Of graphkiln.


class Decoder(ABC):
    version: str

    @abstractmethod
    def reset(self) -> None:
        """Starts a new sequence."""

    @abstractmethod
    def logits(self, tokens: Sequence[int]) -> Array:
        """Appends to the sequence, and returns the last token's logits until the next call."""

    def greedy(self, tokens: Sequence[int]) -> int:
        return int(self.logits(tokens).argmax())

    def compile_count(self) -> int | None:
        return None


class FedBack(Decoder):
    """Plain runs, whose presents are passed in again as pasts."""

    def __init__(self, export: Export, run: Callable[[dict[str, Array]], dict[str, Array]]) -> None:
        self._export, self._run = export, run
        self.reset()

    def reset(self) -> None:
        self._past, self._length = self._export.empty_past, 0

    def logits(self, tokens: Sequence[int]) -> Array:
        results = self._run(self._export.feed(tokens, self._length) | self._past)
        self._past = {past: results[present] for present, past in self._export.state.items()}
        self._length += len(tokens)
        return results["logits"][0, -1, :]


class OnnxRuntimeRuns(FedBack):
    def __init__(self, export: Export, settings: Settings, exact: bytes | None = None) -> None:
        """`exact` is a model to run in place of the file, with the optimiser off."""
        engine = OnnxRuntime()
        self.version = engine.version
        run = engine.load(exact or export.path, settings.threads, optimise=not exact)
        super().__init__(export, lambda feed: dict(zip(export.outputs, run(feed), strict=True)))


class GraphkilnRuns(FedBack):
    def __init__(self, export: Export, settings: Settings) -> None:
        import graphkiln

        self.version = graphkiln.__version__
        self._model = graphkiln.compile(
            export.path, target=settings.target, threads=settings.threads, max_isa=settings.max_isa
        )
        super().__init__(export, self._model.run)

    def compile_count(self) -> int:
        return self._model.compile_count


class GraphkilnSession(GraphkilnRuns):
    def __init__(self, export: Export, settings: Settings) -> None:
        super().__init__(export, settings)
        self._session = self._model.session(export.state)

    def logits(self, tokens: Sequence[int]) -> Array:
        # The empty past replaces the state of the sequence before.
        results = self._session.run(self._export.feed(tokens, self._length) | self._past)
        self._past, self._length = {}, self._length + len(tokens)
        return np.asarray(results["logits"][0, -1])


class Genai(Decoder):
    def __init__(self, export: Export, settings: Settings) -> None:
        self._library = genai = import_module("onnxruntime_genai")
        self.version = genai.__version__
        config = genai.Config(str(export.path.parent))
        threads = {"session_options": {"intra_op_num_threads": settings.threads}}
        config.overlay(json.dumps({"model": {"decoder": threads}}))
        self._model = genai.Model(config)
        self._parameters = genai.GeneratorParams(self._model)
        # Like the other engines, it must go on after the end of a text.
        lengths = {"min_length": settings.max_length, "max_length": settings.max_length}
        self._parameters.set_search_options(do_sample=False, **lengths)
        self._generator = self._library.Generator(self._model, self._parameters)
        self._chosen: int | None = None

    def reset(self) -> None:
        del self._generator  # Or two caches would count towards its peak.
        self._generator = self._library.Generator(self._model, self._parameters)
        self._chosen = None

    def logits(self, tokens: Sequence[int]) -> Array:
        self._generator.append_tokens(np.array(tokens, np.int32))
        return np.asarray(self._generator.get_logits()[0, -1])

    def greedy(self, tokens: Sequence[int]) -> int:
        if list(tokens) != [self._chosen]:  # It has appended its own choice already.
            self._generator.append_tokens(np.array(tokens, np.int32))
        self._generator.generate_next_token()
        self._chosen = int(self._generator.get_next_tokens()[0])
        return self._chosen


class LlamaCpp(Decoder):
    """Through the C interface, since the package's classes add work to each token."""

    def __init__(self, export: Export, settings: Settings, flash_attention: bool) -> None:
        self._library = llama = import_module("llama_cpp")
        self.version = f"(llama-cpp-python {llama.__version__})"
        import_module("llama_cpp._logger").set_verbose(False)
        llama.llama_backend_init()
        defaults = llama.llama_model_default_params()
        if not (model := llama.llama_model_load_from_file(bytes(export.path), defaults)):
            raise ValueError(f"cannot load {export.path}")
        options = llama.llama_context_default_params()
        options.n_ctx = options.n_batch = settings.max_length
        options.n_threads = options.n_threads_batch = settings.threads
        options.flash_attn_type = int(flash_attention)
        self._context = llama.llama_init_from_model(model, options)
        self._vocabulary = llama.llama_vocab_n_tokens(llama.llama_model_get_vocab(model))

    def reset(self) -> None:
        self._library.llama_memory_clear(self._library.llama_get_memory(self._context), False)

    def logits(self, tokens: Sequence[int]) -> Array:
        array = (ctypes.c_int32 * len(tokens))(*tokens)
        batch = self._library.llama_batch_get_one(array, len(tokens))
        if status := self._library.llama_decode(self._context, batch):
            raise RuntimeError(f"llama_decode returned {status}")
        last = self._library.llama_get_logits_ith(self._context, -1)
        return np.ctypeslib.as_array(last, (self._vocabulary,))


Create = Callable[[Export, Settings], Decoder]

INT4: dict[str, Create] = {
    "graphkiln": GraphkilnSession,
    "genai": Genai,
    # Which of these is faster depends on the length of the past.
    "llama.cpp": partial(LlamaCpp, flash_attention=True),
    "llama.cpp-no-flash": partial(LlamaCpp, flash_attention=False),
}
PLAIN: dict[str, Create] = {"graphkiln": GraphkilnRuns, "onnxruntime": OnnxRuntimeRuns}
