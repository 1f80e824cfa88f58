"""Keeps compiled constants true to weights that may change at any time.

A tensor's version misses writes through `.data`, and those of batch norm to its statistics. But a
copy-on-write storage stops being one at any write that PyTorch makes, and if it has no other owner
nothing is copied. That is the dirty bit here.
"""

import ctypes
import threading
import weakref
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import torch
import xxhash

from graphkiln import Error, Model
from graphkiln.torch._export import Export

# Weights become inputs once so many models were discarded, after fewer runs than this on average.
_MAX_DISCARDED = 3
_MIN_RUNS = 20

# Of the storages that are watched. All graphs share them, since they share the dirty bits.
_digests: weakref.WeakKeyDictionary[Any, bytes] = weakref.WeakKeyDictionary()
_lock = threading.Lock()


@dataclass
class _Entry:
    model: Model | None  # None if it could not be compiled.
    stamps: dict[int, object]
    watchers: list[weakref.ref[Any]]


class Models:
    """An export's model for each living module that Dynamo serves with it."""

    def __init__(self, export: Export, weights: Sequence[int], options: Mapping[str, Any]) -> None:
        self._export = export
        self._constants = list(weights)
        self._options = options
        self._entries: dict[object, _Entry] = {}
        self._last_stamps: dict[int, object] = {}
        self._compilations = self._runs = 0
        self._lock = threading.Lock()

    def get(self, args: Sequence[Any]) -> Model:
        with self._lock:
            self._runs += 1
            with _lock:
                stamps = {i: _stamp(args[i]) for i in self._constants}
            entry = self._entries.get(self._owner(args))
            if entry is None or entry.stamps != stamps:
                self._entries.pop(self._owner(args), None)
                self._release_restless(stamps)
                entry = self._compile(args, {i: stamps[i] for i in self._constants})
        if entry.model is None:
            raise Error("it could not be compiled with these weights")
        return entry.model

    def _owner(self, args: Sequence[Any]) -> object:
        return tuple((id(p.untyped_storage()), p.storage_offset()) for p in self._parameters(args))

    def _parameters(self, args: Sequence[Any]) -> list[torch.Tensor]:
        """They tell one module from another. Its other tensors may be new in each call."""
        return [args[i] for i in self._constants if isinstance(args[i], torch.nn.Parameter)]

    def _release_restless(self, stamps: dict[int, object]) -> None:
        discarded = self._compilations - len(self._entries)
        if discarded >= _MAX_DISCARDED and self._runs < _MIN_RUNS * discarded:
            self._constants = [i for i in self._constants if stamps[i] == self._last_stamps[i]]
            self._entries.clear()
            self._compilations = self._runs = 0
        self._last_stamps = stamps

    def _compile(self, args: Sequence[Any], stamps: dict[int, object]) -> _Entry:
        owner, entries = self._owner(args), self._entries
        # A storage, since `torch.utils.swap_tensors` refuses a tensor that has weak references.
        storages = [parameter.untyped_storage() for parameter in self._parameters(args)]
        watchers = [weakref.ref(each, lambda _: entries.pop(owner, None)) for each in storages]
        entry = entries[owner] = _Entry(None, stamps, watchers)
        self._compilations += 1
        entry.model = self._export.compile({i: args[i] for i in stamps}, self._options)
        return entry


def _stamp(weight: torch.Tensor) -> object:
    """It changes when the elements do. Dynamo guards their type, sizes and strides."""
    storage = weight.untyped_storage()
    # Memory that is a mapped file's, or that numpy or another process has too, is read each time.
    if not storage.resizable() or storage.is_shared():
        reach = sum((n - 1) * step for n, step in zip(weight.shape, weight.stride(), strict=True))
        return _digest(weight.data_ptr(), (reach + 1) * weight.itemsize if weight.numel() else 0)
    if not torch._C._is_cow_tensor(weight) or storage not in _digests:
        _digests[storage] = _digest(storage.data_ptr(), storage.nbytes())
        with suppress(RuntimeError):  # With some allocators, it stays dirty.
            torch._lazy_clone(weight.detach())
    return _digests[storage], weight.storage_offset()


def _digest(address: int, size: int) -> bytes:
    return xxhash.xxh3_128_digest(memoryview((ctypes.c_char * size).from_address(address)))
