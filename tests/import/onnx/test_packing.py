"""Pack, Unpack and DequantizePacked, against the reference implementation of ONNX."""

import numpy as np
import pytest
from onnx.reference import ReferenceEvaluator

from .cases import one_node, scalar

OPSET = 29
# The elements and the bytes of a block.
FORMATS = {
    "q1_0": (128, 18), "q2_0": (64, 18), "q4_0": (32, 18), "q4_1": (32, 20), "q5_0": (32, 22),
    "q5_1": (32, 24), "q8_0": (32, 34), "q8_1": (32, 36), "q2_k": (256, 84), "q3_k": (256, 110),
    "q4_k": (256, 144), "q5_k": (256, 176), "q6_k": (256, 210), "q8_k": (256, 292),
    "iq4_nl": (32, 18), "iq4_xs": (256, 136), "tq1_0": (256, 54), "tq2_0": (256, 66),
    "mxfp4": (32, 17), "nvfp4": (64, 36),
}  # fmt: skip


def below(limit, *shape):
    return np.random.default_rng(shape).integers(0, limit, shape).astype(np.uint8)


def reference(op, *operands, **attributes):
    model, feed = one_node(op, operands, symbolic=False, opset=OPSET, **attributes)
    with np.errstate(all="ignore"):
        return ReferenceEvaluator(model).run(None, feed)[0]


@pytest.mark.parametrize("word", [2, 12])
@pytest.mark.parametrize(
    "packing",
    [{"bits": 1}, {"bits": 5}, {"radix": 3, "group_size": 5}, {"radix": 7, "group_size": 22}],
)
def test_pack_and_unpack(check, packing, word):
    x = below(packing.get("radix") or 2 ** packing["bits"], 2, 47, 3)
    words = reference("Pack", x, axis=1, output_type=word, **packing)
    check.op("Pack", x, axis=1, output_type=word, want=words, opset=OPSET, **packing)
    check.op("Unpack", words, np.array(47), axis=-2, want=x, opset=OPSET, **packing)


def test_packings_that_make_no_sense(check):
    x = below(2, 5)
    check.refuses("between 1 and 8", "Pack", x, bits=9, opset=OPSET)
    check.refuses("do not fit 63 bits", "Pack", x, radix=2, group_size=63, opset=OPSET)
    count = scalar(3, np.int64)
    check.refuses("3 codes take 2 words, but there are 5", "Unpack", x, count, bits=4, opset=OPSET)


@pytest.mark.parametrize("name", FORMATS)
def test_gguf_formats(check, name):
    elements, size = FORMATS[name]
    x = below(256, 6 * size)
    attributes = {"format": f"gguf:{name}", "shape": [3, 2 * elements]}
    model, feed = one_node("DequantizePacked", [x], symbolic=False, opset=OPSET, **attributes)
    want = reference("DequantizePacked", x, **attributes)
    np.testing.assert_array_equal(check.compile(model).run(feed)["y0"], want, strict=True)


def test_blocks_that_cannot_be_read(check):
    def refuses(message, name, *shape):
        attributes = {"format": f"gguf:{name}", "shape": shape, "opset": OPSET}
        check.refuses(message, "DequantizePacked", below(256, 18), **attributes)

    refuses('"gguf:iq1_s" is not supported', "iq1_s", 256)
    refuses("multiple of 32", "q4_0", 2, 16)
    refuses("36", "q4_0", 64)
