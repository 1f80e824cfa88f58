"""MatMulNBits at accuracy level 4, which rounds each block of a row to bytes."""

from dataclasses import dataclass

import ml_dtypes
import numpy as np
import pytest
from onnx import helper

import graphkiln

from .cases import Checker, rand, run_onnxruntime
from .quantized import integers, layer, packed

ROWS = (1, 2, 3, 4, 5, 7, 8, 9, 16, 17, 33, 100, 0)


@dataclass
class Product:
    depth: int = 72
    columns: int = 40
    bits: int = 4
    block: int = 32
    has_zeros: bool = False
    has_bias: bool = False
    scales_fit: type = np.float32  # the narrowest type that holds them
    dtype: type = np.float32
    level: int = 4
    name: str = "y"

    def __post_init__(self):
        seed, blocks = ord(self.name), -(-self.depth // self.block)
        quants = integers(np.uint8, seed, self.columns, blocks, self.block)[-1] >> 8 - self.bits
        zeros = quants[::-1, :, 1] if self.has_zeros else np.array(1 << self.bits - 1)
        scales = rand(self.columns, blocks, seed=seed) / (4 << self.bits)
        scales = scales.astype(self.scales_fit).astype(self.dtype)
        self.bias = rand(self.columns, dtype=self.dtype, seed=seed) * self.has_bias
        weights = (quants - zeros[..., None].astype(np.float64)) * scales[..., None]
        self.weights = weights.reshape(self.columns, -1)[:, : self.depth].T
        self.operands = [
            packed(quants, self.bits),
            scales,
            packed(zeros, self.bits) if self.has_zeros else None,
            None,
            self.bias if self.has_bias else None,
        ]

    def constants(self):
        return {f"{self.name}{i}": x for i, x in enumerate(self.operands) if x is not None}

    def node(self, x="x"):
        names = ["" if y is None else f"{self.name}{i}" for i, y in enumerate(self.operands)]
        sizes = {"K": self.depth, "N": self.columns, "bits": self.bits, "block_size": self.block}
        return helper.make_node(
            "MatMulNBits",
            [x, *names],
            [self.name],
            domain="com.microsoft",
            accuracy_level=self.level,
            **sizes,
        )

    def model(self, *rows):
        return layer([self.node()], self.constants(), (*rows, self.depth), self.dtype)

    def exact(self, x):
        return x @ self.weights + self.bias

    def rounded(self, x):
        padding = [(0, 0)] * (x.ndim - 1) + [(0, -self.depth % self.block)]
        padded = np.pad(x.astype(np.float32), padding)
        blocks = padded.reshape(-1, self.block)
        largest = np.abs(blocks).max(1, keepdims=True)
        steps = np.rint(blocks * (127 / np.where(largest > 0, largest, 1)))
        real = steps * (largest.astype(np.float64) / 127)
        return self.exact(real.reshape(padded.shape)[..., : self.depth])


def assert_close(got, want):
    tolerance = 2e-3 if got.dtype == np.float16 else 2e-5
    np.testing.assert_allclose(got, want, rtol=tolerance, atol=tolerance)


PRODUCTS = {
    "one weight": Product(1, 1, block=16),
    "4 bits": Product(),
    "4 bits, zero points": Product(50, 17, block=16, has_zeros=True, scales_fit=np.float16),
    "4 bits, long blocks": Product(600, 100, block=256, scales_fit=ml_dtypes.bfloat16),
    "4 bits, f16": Product(192, 64, block=64, has_zeros=True, has_bias=True, dtype=np.float16),
    "8 bits": Product(96, 15, bits=8, has_bias=True, scales_fit=np.float16),
    "8 bits, zero points": Product(300, 130, bits=8, block=128, has_zeros=True),
}


def check_rows(product, target, **options):
    models = [Checker(target).compile(product.model("n"), threads=n, **options) for n in (1, 2)]
    for rows in ROWS:
        x = rand(rows, product.depth, dtype=product.dtype)
        x[1::4], x[2::4, : product.block] = 0, 0
        one, two = (model.run({"x": x})["y"] for model in models)
        assert_close(one, product.rounded(x))
        np.testing.assert_array_equal(two, one)


@pytest.mark.parametrize("name", PRODUCTS)
def test_any_number_of_rows(max_isa, name):
    check_rows(PRODUCTS[name], "cpu", max_isa=max_isa)


@pytest.mark.parametrize("name", PRODUCTS)
@pytest.mark.parametrize("target", ["ref", pytest.param("opencl", marks=pytest.mark.slow)])
def test_other_targets_round_alike(target, name):
    check_rows(PRODUCTS[name], target)


@pytest.mark.parametrize("rows", [(1,), (2, 1, 3), (37,)], ids=str)
def test_fixed_rows(max_isa, rows):
    product, x = Product(has_zeros=True), rand(*rows, 72)
    model = Checker("cpu").compile(product.model(*rows), max_isa=max_isa)
    assert_close(model.run({"x": x})["y"], product.rounded(x))


@pytest.mark.parametrize(("bits", "has_zeros"), [(4, False), (4, True), (8, False), (8, True)])
def test_the_largest_sums_do_not_saturate(max_isa, bits, has_zeros):
    product = Product(512, 2, bits, block=256, has_zeros=has_zeros)
    quants, scales, zeros, *_ = product.operands
    quants[0], quants[1], scales[:] = 255, 0, 1
    top, middle = (1 << bits) - 1, 1 << bits - 1
    if has_zeros:
        zeros[0], zeros[1] = 0, 255
    weights = [top, -top] if has_zeros else [top - middle, -middle]
    x = np.repeat(np.float32([[127], [-127]]), 512, 1)
    model = Checker("cpu").compile(product.model("n"), max_isa=max_isa)
    np.testing.assert_array_equal(model.run({"x": x})["y"], x.sum(1)[:, None] * weights)


def test_rows_are_independent(max_isa):
    product, x = Product(), rand(9, 72)
    model = Checker("cpu").compile(product.model("n"), max_isa=max_isa)
    want = product.rounded(x)
    x[1, 0], x[3, 71], x[4, 40] = np.nan, np.nan, -np.inf
    sizes = np.float32([1, 1, 2**100, 1, 1, 2**-100, 1, 1, 1])[:, None]
    y = model.run({"x": x * sizes})["y"] / sizes
    assert not np.isfinite(y[[1, 3, 4]]).any()
    assert_close(np.delete(y, [1, 3, 4], 0), np.delete(want, [1, 3, 4], 0))


@pytest.mark.parametrize("bits", [4, 8])
def test_it_is_as_accurate_as_onnxruntime(bits):
    product, x = Product(256, 64, bits), rand(20, 256) ** 3
    model = product.model("n")
    ours, (theirs,) = Checker("cpu").compile(model).run({"x": x}), run_onnxruntime(model, {"x": x})
    errors = [np.linalg.norm(y - product.exact(x)) for y in (ours["y"], theirs)]
    assert errors[0] <= 1.01 * errors[1]


@pytest.mark.parametrize(("level", "bits"), [(0, 4), (1, 8), (2, 4), (3, 4), (4, 2)])
def test_other_levels_and_two_bits_stay_in_f32(check, level, bits):
    product, x = Product(bits=bits, level=level), rand(3, 72)
    assert_close(check.compile(product.model("n")).run({"x": x})["y"], product.exact(x))


def test_rows_of_the_wrong_length(check):
    product = Product()
    model = check.compile(layer([product.node()], product.constants(), ("n", "k")))
    with pytest.raises(graphkiln.Error, match="the input has 71 columns, but K is 72"):
        model.run({"x": rand(2, 71)})


def node(op, inputs, output, **attributes):
    return helper.make_node(op, inputs.split(), [output], **attributes)


def check_layer(profile, max_isa, nodes, products, constants, formula):
    """With an RMS norm from "x" to "h". One kernel is to serve the norm and all `products`."""
    gains = rand(72)
    nodes = [node("SimplifiedLayerNormalization", "x gains", "h", epsilon=0.25), *nodes]
    for product in products:
        nodes.insert(1, product.node("h"))
        constants |= product.constants()
    model = layer(nodes, constants | {"gains": gains}, (1, "n", 72))
    text = profile(model)
    assert text.count("integer matmul") == text.count("rms norm, 4-bit integer matmul") == 1, text
    compiled = Checker("cpu").compile(model, max_isa=max_isa)
    for rows in (1, 3, 20):
        x = rand(1, rows, 72)
        x[:, 2::5] = 0
        h = x / np.sqrt(np.mean(x * x, -1, keepdims=True) + 0.25) * gains
        want = formula(*(product.rounded(h) for product in products))
        assert_close(compiled.run({"x": x})["y"], want)


def test_one_product_for_queries_keys_and_values(profile, max_isa):
    products = [
        Product(columns=64, has_zeros=True, name="q"),
        Product(columns=16, has_zeros=True, has_bias=True, name="k"),
        Product(columns=32, has_zeros=True, name="v"),
    ]
    nodes = [node("Reshape", f"{name} heads", name.upper()) for name in "qkv"]
    nodes.append(node("Concat", "Q K V", "y", axis=2))

    def formula(*parts):
        return np.concatenate(parts, 2).reshape(1, -1, 14, 8)

    check_layer(profile, max_isa, nodes, products, {"heads": np.array([0, 0, -1, 8])}, formula)


def test_one_product_for_gate_and_up(profile, max_isa):
    products = [Product(columns=48, name=name) for name in "gu"]
    nodes = [node("Sigmoid", "g", "s"), node("Mul", "g s", "a"), node("Mul", "a u", "y")]
    check_layer(profile, max_isa, nodes, products, {}, lambda g, u: g / (1 + np.exp(-g)) * u)


@pytest.mark.parametrize(
    "other",
    [
        {"bits": 8},
        {"block": 16},
        {"has_zeros": True},
        {"scales_fit": np.float16},
        {"level": 0},
    ],
    ids=str,
)
def test_products_that_differ_keep_their_own_arithmetic(other):
    gate, up, x = Product(columns=48, name="g"), Product(columns=48, name="u", **other), rand(3, 72)
    nodes = [gate.node(), up.node(), node("Mul", "g u", "y")]
    model = layer(nodes, gate.constants() | up.constants(), ("n", 72))
    want = gate.rounded(x) * (up.rounded if up.level else up.exact)(x)
    assert_close(Checker("cpu").compile(model).run({"x": x})["y"], want)
