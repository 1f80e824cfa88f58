import subprocess
from pathlib import Path

import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema

import graphkiln

from ..onnx.cases import rand
from .cases import RELU6, SAME, Quantized, assert_close, filled, i32, new_graph, quants

PROGRAM = Path(graphkiln.__file__).parents[2] / "graphkiln"
SCALES = np.linspace(0.001, 0.004, 8, dtype=np.float32)
WINDOW = {"padding": SAME, "stride_h": 2, "stride_w": 2}
FLAVOURS = {  # The input, the weights' quantisation, the bias's type and the result's.
    "int8": (quants(1, 6, 5, 8, zero_point=-5), {"scale": SCALES}, np.int32, (0.05, 7)),
    "uint8": (
        quants(1, 6, 5, 8, dtype=np.uint8, zero_point=120),
        {"dtype": np.uint8, "scale": 0.002, "zero_point": 133},
        np.int32,
        (0.05, 99),
    ),
    "int16": (
        quants(1, 6, 5, 8, dtype=np.int16, scale=1e-4),
        {"scale": SCALES},
        np.int64,
        (1e-3, 0),
    ),
}


def layer(flavour, name):
    x, how, wide, (scale, zero_point) = FLAVOURS[flavour]
    bias = Quantized(rand(8, dtype=wide) * 100, x.scale * how["scale"])
    gives = Quantized(x.values.dtype, scale, zero_point)
    graph = new_graph()
    x = graph.input(x)
    operands, fields = {
        "CONV_2D": (
            (x, quants(8, 3, 3, 8, **how), bias),
            {"options": "Conv2D", "fused_activation_function": RELU6, **WINDOW},
        ),
        "DEPTHWISE_CONV_2D": (
            (x, quants(1, 3, 3, 8, axis=3, **how), bias),
            {"options": "DepthwiseConv2D", "depth_multiplier": 1, **WINDOW},
        ),
        "FULLY_CONNECTED": ((x, quants(8, 40, **how), bias), {"options": "FullyConnected"}),
        "TRANSPOSE_CONV": (
            (i32(1, 12, 10, 8), quants(8, 3, 3, 8, **how), x, bias),
            {"options": "TransposeConv", **WINDOW},
        ),
    }[name]
    return graph.give(graph.op(name, *operands, gives=gives, **fields))


def fused(graph, folder):
    (folder / "model").write_bytes(graph.serialize())
    command = [PROGRAM, "read", folder / "model", "--stage", "fuse"]
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout


LAYERS = ["CONV_2D", "DEPTHWISE_CONV_2D", "FULLY_CONNECTED", "TRANSPOSE_CONV"]


@pytest.mark.parametrize("name", LAYERS)
@pytest.mark.parametrize("flavour", FLAVOURS)
def test_layers_agree_within_a_step(check, flavour, name):
    check(layer(flavour, name), steps=1)


@pytest.mark.parametrize("name", LAYERS)
@pytest.mark.parametrize("flavour", ["int8", "uint8"])
def test_layers_of_bytes_run_on_the_integer_kernels(tmp_path, flavour, name):
    assert "integer_product" in fused(layer(flavour, name), tmp_path)


def test_the_other_operators_agree_within_a_step(check):
    graph = new_graph()
    x = graph.input(quants(1, 4, 4, 3, zero_point=9))
    same, other = Quantized(np.int8, 0.02, 9), Quantized(np.int8, 0.03, -20)
    pool = {"options": "Pool2D", "filter_height": 3, "filter_width": 3, "gives": same, **WINDOW}
    results = [
        graph.op("ADD", x, quants(3, scale=0.01), options="Add", gives=other),
        graph.op("MUL", x, x, options="Mul", gives=other),
        graph.op("MEAN", x, i32(1, 2), options="Reducer", gives=other),
        graph.op("LOGISTIC", x, gives=Quantized(np.int8, 1 / 256, -128)),
        graph.op("SOFTMAX", x, options="Softmax", beta=1, gives=Quantized(np.int8, 1 / 256, -128)),
        graph.op("AVERAGE_POOL_2D", x, **pool),
        graph.op("MAX_POOL_2D", x, **pool),
        graph.op("QUANTIZE", x, gives=Quantized(np.uint8, 0.02, 137)),
        graph.op("DEQUANTIZE", x),
    ]
    check(graph.give(results), steps=1)


def test_padding_is_the_zero_point_and_a_cast_sees_stored_values(check):
    graph = new_graph()
    x = graph.input(quants(2, 3, zero_point=9))
    padded = graph.op("PAD", x, i32([1, 0], [0, 2]), gives=Quantized(np.int8, 0.02, 9))
    check(graph.give(padded, graph.op("CAST", x)))


def test_ports_tell_their_quantisation(check):
    graph = new_graph()
    x = graph.input(quants(2, scale=0.25, zero_point=9))
    graph.give(
        graph.op("QUANTIZE", x, gives=Quantized(np.uint8, 0.5, 3)), graph.op("DEQUANTIZE", x)
    )
    model = check.compile(graph)
    assert [port.quantization for port in model.inputs] == [(0.25, 9)]
    assert [port.quantization for port in model.outputs] == [(0.5, 3), None]


def dynamic_range(x, name, weights, **fields):
    """A layer with 8-bit weights, and the same with the floats that they stand for."""
    graphs = new_graph(), new_graph()
    real = weights.values * SCALES.reshape(-1, *[1] * (weights.values.ndim - 1))
    for graph, each in zip(graphs, (weights, real), strict=True):
        graph.give(graph.op(name, graph.input(x), each, rand(8) / 100, **fields))
    return graphs


@pytest.mark.parametrize(("rows", "in_integers"), [(1, False), (16, True)])
def test_a_dense_layer_with_dynamic_range(check, tmp_path, rows, in_integers):
    x = rand(rows, 256) * np.geomspace(1, 1e4, rows, dtype=np.float32)[:, None]
    weights = quants(8, 256, scale=SCALES)
    graph, exact = dynamic_range(x, "FULLY_CONNECTED", weights, options="FullyConnected")
    (got,), (want,) = (check.compile(each).run(graph.feed).values() for each in (graph, exact))
    errors = np.abs(got - want).max(1) / np.abs(want).max(1)
    assert errors.max() < (0.03 if in_integers else 1e-5), "a large row must not blur a small one"
    assert ("integer_product" in fused(graph, tmp_path)) == in_integers


@pytest.mark.parametrize(("batch", "in_integers"), [(1, True), (2, False)])
def test_a_convolution_with_dynamic_range(check, tmp_path, batch, in_integers):
    weights = quants(8, 3, 3, 16, scale=SCALES)
    graph, exact = dynamic_range(
        rand(batch, 6, 5, 16), "CONV_2D", weights, options="Conv2D", **WINDOW
    )
    expected = check.compile(exact).run(graph.feed).values()
    assert_close(check.compile(graph).run(graph.feed), expected, 0.02 if in_integers else 1e-5)
    assert ("integer_product" in fused(graph, tmp_path)) == in_integers


def test_old_dynamic_range_weights_are_signed_whatever_their_type_says(check):
    graph = new_graph()
    weights = graph.constant(quants(8, 16, dtype=np.uint8))
    x = graph.input(rand(2, 16))
    graph.give(
        graph.op("FULLY_CONNECTED", x, weights, rand(8), options="FullyConnected"),
        graph.op("EMBEDDING_LOOKUP", i32(5, 1), weights),
    )
    check(graph, tolerance=0.02)


def packed(values, bits):
    shifts = np.arange(0, 8, bits)
    fields = (values.reshape(-1, len(shifts)) & (2**bits - 1)) << shifts
    return fields.sum(1).astype(np.uint8).tobytes()


@pytest.mark.parametrize("bits", [2, 4])
def test_weights_of_under_a_byte(check, bits):
    values = quants(8, 12).values >> (8 - bits)
    graph = new_graph()
    table = graph.tensor(Quantized(f"int{bits}", SCALES), values.shape, packed(values, bits))
    ids = graph.input(i32(7, 0, 3))
    graph.give(graph.op("DEQUANTIZE", table), graph.op("EMBEDDING_LOOKUP", ids, table))
    real = values * SCALES[:, None]
    assert_close(check.compile(graph).run(graph.feed), [real, real[[7, 0, 3]]])


def test_weights_with_a_scale_for_each_block(check):
    x, values, scales = rand(3, 64), quants(8, 64).values >> 4, rand(8, 2, dtype=np.float16)
    graph = new_graph()
    blocks = filled(schema.BlockwiseQuantizationT(), zero_points=-1, block_size=32)
    blocks.scales = graph.constant(scales)
    quantization = filled(schema.QuantizationParametersT(), details_type=2, details=blocks)
    weights = graph.tensor("int4", values.shape, packed(values, 4), quantization=quantization)
    graph.give(
        graph.op("FULLY_CONNECTED", graph.input(x), weights, None, options="FullyConnected"),
        graph.op("EMBEDDING_LOOKUP", i32(5, 1), weights),
    )
    real = values * scales.astype(np.float32).repeat(32, 1)
    assert_close(check.compile(graph).run(graph.feed), [x @ real.T, real[[5, 1]]])
