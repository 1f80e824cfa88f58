"""Operands for the tests of quantised weights."""

import ml_dtypes
import numpy as np
from onnx import numpy_helper

from .cases import declare, make_model


def integers(dtype, *shape):
    limits = ml_dtypes.iinfo(dtype)
    return np.random.default_rng(shape).integers(limits.min, limits.max + 1, shape).astype(dtype)


def packed(quants, bits):
    """Along the last axis, with the first of a byte in its low bits."""
    count = 8 // bits
    padding = [(0, 0)] * (quants.ndim - 1) + [(0, -quants.shape[-1] % count)]
    by_byte = np.pad(quants, padding).reshape(*quants.shape[:-1], -1, count)
    return (by_byte << np.arange(0, 8, bits)).sum(-1).astype(np.uint8)


def layer(nodes, constants, shape, dtype=np.float32):
    """From input "x" to output "y"."""
    stored = [numpy_helper.from_array(array, name) for name, array in constants.items()]
    return make_model(nodes, [declare("x", dtype, shape)], ["y"], stored)
