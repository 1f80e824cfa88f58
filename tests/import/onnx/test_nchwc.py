"""Models that ONNX Runtime saved fully optimised, against ONNX Runtime on the originals.

It writes blocks of only this processor's size, so chains of convolutions are also blocked by hand.
"""

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import helper, numpy_helper

import graphkiln

from .cases import assert_same, declare, make_model, parse, rand, run_onnxruntime

NCHWC = "com.microsoft.nchwc"


def filters(outputs, inputs, size, trained=False):
    """The channels of trained weights differ in size."""
    weights = rand(outputs, inputs, size, size) / np.float32(size * inputs**0.5)
    return weights * np.exp(rand(outputs, 1, 1, 1) / 2 - 0.3) if trained else weights


def with_weights(text, **weights):
    model = parse(text, opset=17)
    model.graph.initializer.extend(numpy_helper.from_array(x, name) for name, x in weights.items())
    return model


def saved_optimised(model, folder):
    options = onnxruntime.SessionOptions()
    options.optimized_model_filepath = str(folder / "optimised.onnx")
    options.log_severity_level = 3
    onnxruntime.InferenceSession(model.SerializeToString(), options)
    saved = onnx.load(options.optimized_model_filepath)
    if NCHWC.encode() not in saved.graph.SerializeToString():
        pytest.skip("ONNX Runtime has no blocked layout for this processor")
    return saved


def test_a_network_with_every_operator(check, tmp_path):
    model = with_weights(
        """(float[n, 3, h, w] x, float[n, h, w, 20] side) => (y, z, last) {
            a = Conv<pads = [1, 1, 1, 1]>(x, first, bias)
            a1 = HardSwish(a)
            b = Conv<group = 32, pads = [1, 1, 1, 1]>(a1, depthwise)
            b1 = Add(b, a1)
            b2 = Relu(b1)
            c = Conv<group = 2, pads = [2, 2, 2, 2], dilations = [2, 2]>(b2, grouped)
            c1 = Sigmoid(c)
            c2 = Mul(c, c1)
            c3 = BatchNormalization<epsilon = 0.1>(c2, bias, bias, bias, variance)
            d = MaxPool<kernel_shape = [3, 3], strides = [2, 2], ceil_mode = 1>(c3)
            e = AveragePool<kernel_shape = [3, 3], pads = [1, 1, 1, 1]>(d)
            mean = GlobalAveragePool(e)
            f = Add(e, mean)
            g = Concat<axis = 1>(f, d)
            near = Resize<mode = "nearest", coordinate_transformation_mode = "asymmetric",
                          nearest_mode = "floor">(g, , twice)
            smooth = Resize<mode = "linear">(near, , twice)
            y = Conv(smooth, head)
            z = GlobalMaxPool(g)
            s = Transpose<perm = [0, 3, 1, 2]>(side)
            s1 = Conv(s, aside)
            last = Transpose<perm = [0, 2, 3, 1]>(s1)
        }""",
        first=filters(32, 3, 3),
        bias=rand(32),
        variance=abs(rand(32)) + 1,
        depthwise=filters(32, 1, 3),
        grouped=filters(32, 16, 3),
        twice=np.array([1, 1, 2, 3], np.float32),
        head=filters(10, 64, 1),
        aside=filters(5, 20, 1),
    )
    compiled = check.compile(saved_optimised(model, tmp_path))
    for n, h, w in ((2, 9, 8), (1, 6, 11)):
        feed = {"x": rand(n, 3, h, w), "side": rand(n, h, w, 20)}
        assert_same(compiled.run(feed), run_onnxruntime(model, feed))


def in_blocks(weights, block):
    outputs, inputs, *size = weights.shape
    inner = 1 if inputs < block else block
    padded = np.pad(weights, [(0, -outputs % block), (0, -inputs % inner), (0, 0), (0, 0)])
    split = padded.reshape(-1, block, padded.shape[1] // inner, inner, *size)
    return split.transpose(0, 2, 4, 5, 3, 1).reshape(padded.shape)


def chain(layers, block=None):
    """Convolutions one after another, in blocks if those have a size."""
    domain = NCHWC if block else ""
    channels = layers[0].shape[1]
    nodes, weights, x = [], [], "x"

    def add(op, *inputs, **attributes):
        nodes.append(helper.make_node(op, inputs, [f"v{len(nodes)}"], domain=domain, **attributes))
        return nodes[-1].output[0]

    if block and channels >= block:
        x = add("ReorderInput", x)
    for i, layer in enumerate(layers):
        weights.append(
            numpy_helper.from_array(in_blocks(layer, block) if block else layer, f"w{i}")
        )
        x = add("Conv", x, f"w{i}")
    if block:
        x = add("ReorderOutput", x, channels=len(layers[-1]))
    model = make_model(nodes, [declare("x", np.float32, [1, channels, 9, 9])], [x], weights)
    model.opset_import.append(helper.make_opsetid(NCHWC, 1))
    return model


def agrees(check, model, layers):
    feed = {"x": rand(1, layers[0].shape[1], 9, 9)}
    assert_same(check.compile(model).run(feed), run_onnxruntime(chain(layers), feed))


CLUES = {
    "output channels": [filters(16, 3, 3), filters(24, 16, 1)],
    "input channels": [filters(16, 24, 1)],
    "an input that one block holds": [filters(16, 8, 3)],
    "zeros that pad": [filters(16, 3, 3), filters(10, 16, 1)],
    "trained weights": [filters(32, 3, 3, True), filters(64, 32, 3, True)],
}


@pytest.mark.parametrize("block", [8, 16])
@pytest.mark.parametrize("clue", CLUES)
def test_the_file_tells_its_block(check, clue, block):
    agrees(check, chain(CLUES[clue], block), CLUES[clue])


def test_in_a_branch(check):
    layers = CLUES["output channels"]
    model = chain(layers, 8)
    graph = model.graph
    branch = helper.make_graph(graph.node, "branch", [], graph.output)
    graph.ClearField("node")
    graph.node.append(
        helper.make_node("If", ["yes"], ["y"], then_branch=branch, else_branch=branch)
    )
    graph.initializer.append(numpy_helper.from_array(np.array(True), "yes"))
    graph.output[0].name = "y"
    agrees(check, model, layers)


def even(weights):
    return weights / np.linalg.norm(weights.reshape(len(weights), -1), axis=1)[:, None, None, None]


UNTOLD = {
    "random": [filters(64, 16, 3), filters(64, 64, 1)],
    "normalised": [even(filters(256, 16, 1, True))],
    "uneven inputs": [filters(256, 16, 1) * np.exp(rand(16, 1, 1) / 2)],
    "identity": [np.eye(32, dtype=np.float32)[..., None, None]],
}


@pytest.mark.parametrize("block", [8, 16])
@pytest.mark.parametrize("kind", UNTOLD)
def test_a_block_is_never_guessed(check, kind, block):
    model = chain(UNTOLD[kind], block)
    with pytest.raises(graphkiln.Error, match=r"blocks of 8 channels or of 16.*nchwc_block_size"):
        check.compile(model)
    helper.set_model_props(model, {"nchwc_block_size": str(block)})
    agrees(check, model, UNTOLD[kind])


def test_refusals(check):
    def refused(model, message):
        with pytest.raises(graphkiln.Error, match=message):
            check.compile(model)

    layers = CLUES["output channels"]
    for stated, message in (("16", "does not fit"), ("four", "must be 8 or 16")):
        model = chain(layers, 8)
        helper.set_model_props(model, {"nchwc_block_size": stated})
        refused(model, message)
    model = chain(layers, 8)
    last = model.graph.node[-1]
    last.CopyFrom(helper.make_node("Flatten", last.input, last.output))
    refused(model, r"Flatten.*blocks of channels")
    model.graph.output[0].name = model.graph.node.pop().input[0]
    refused(model, "needs a ReorderOutput")
    refused(chain([filters(12, 3, 1)], 4), "fit neither")


def test_cuts():
    layers = CLUES["output channels"]
    model = chain(layers, 8)
    model.graph.node.append(helper.make_node("Flatten", ["v1"], ["unused"]))
    source = model.SerializeToString()
    for cut in ({"outputs": ["v0"]}, {"inputs": ["v1"]}):
        with pytest.raises(graphkiln.Error, match=r'cannot be cut at "v.", which is in blocks'):
            graphkiln.compile(source, **cut)
    with pytest.raises(graphkiln.Error, match=r"Flatten.*blocks of channels"):
        graphkiln.compile(source, outputs=["unused"])
    feed = {"x": rand(1, 3, 9, 9)}
    whole = graphkiln.compile(source, inputs=["x"], outputs=["v2"])
    assert_same(whole.run(feed), run_onnxruntime(chain(layers), feed))
