"""Small files that ask for endless work at compile time are refused, and say why."""

import threading

import numpy as np
import onnx
import pytest

import graphkiln
from bench import growth

LARGEST = 2**63 - 1


def parse(text):
    header = '<ir_version: 10, opset_import: ["" : 20]> test '
    return onnx.parser.parse_model(header + text).SerializeToString()


def of_size(steps):
    """A tensor as long as the last of `steps` says, each of which works on the size before it."""
    lines = [step.format(s=f"s{i}", t=f"t{i}", out=f"s{i + 1}") for i, step in enumerate(steps)]
    return f"""(float[n] x) => (float[?] y) <int64[1] two = {{2}}, int64[1] three = {{3}}> {{
        s0 = Shape(x) {" ".join(lines)} y = ConstantOfShape(s{len(steps)})
    }}"""


def nested_loops(depth):
    """The state of each changes its size, so each is traced more than once."""
    body = "a0 = Concat <axis = 0> (v0, v0)"
    for i in range(depth):
        body = f"""e{i} = Slice(v{i + 1}, zero, one)
            w{i} = Loop(n, , e{i}) <body = b{i} (int64 i{i}, bool c{i}, float[?] v{i})
                => (bool c{i}, float[?] a{i}) {{ {body} }}>
            a{i + 1} = Concat <axis = 0> (w{i}, v{i + 1})"""
    return f"""(int64 n, float[1] v{depth}) => (float[?] a{depth})
        <int64[1] zero = {{0}}, int64[1] one = {{1}}> {{ {body} }}"""


ONES = ", ".join(["1"] * 20)
EXCESSES = {
    "transform": (
        f"""(float[1, 4, 1] x) => (float[?, ?, ?] y) <int64 n = {{{LARGEST}}}> {{
            y = DFT(x, n) }}""",
        f"cannot have length {LARGEST}",
    ),
    "sampling": (
        f"(float[1, 1, {ONES}] x, float[1, {ONES}, 20] g) => (float y) {{ y = GridSample(x, g) }}",
        "more than 4096 elements",
    ),
    "window": (
        """(float[1, 1, 1] x, float[1, 1, 2000000000] w) => (float y) {
            y = ConvTranspose <strides = [2000000000]> (x, w) }""",
        "more than 65536 taps",
    ),
}


@pytest.mark.parametrize("name", EXCESSES)
def test_an_excess_is_refused(name):
    text, message = EXCESSES[name]
    with pytest.raises(graphkiln.Error, match=message):
        graphkiln.compile(parse(text))


@pytest.mark.parametrize(
    ("steps", "size", "wanted"),
    [
        (["{out} = Mul({s}, {s})"] * 40, 1, 1),
        (["{t} = Mul({s}, three) {out} = Div({t}, two)"] * 3, 5, 15),
        (["{t} = Mul({s}, three) {out} = Div({t}, two)"] * 1100, 1, 1),
    ],
)
def test_a_size_that_is_too_complex_to_fold_is_computed_in_the_run(steps, size, wanted):
    model = graphkiln.compile(parse(of_size(steps)), target="ref")
    assert model.run({"x": np.zeros(size, np.float32)})["y"].shape == (wanted,)


@pytest.mark.slow
def test_loops_that_nest_without_end():
    with pytest.raises(graphkiln.Error, match="takes over 2097152 operations"):
        graphkiln.compile(parse(nested_loops(28))).run({"n": np.array(1), "v28": np.float32([1])})


@pytest.mark.slow
@pytest.mark.parametrize("name", ["pointwise chain", "residual layers", "views and softmax"])
def test_nothing_recurses_over_the_depth_of_a_graph(name):
    """With 256 KiB of stack, not even 16 bytes could be spared for each of 20,000 nodes."""
    draft = growth.Draft(20_000)
    source, results = draft.model(growth.GRAPHS[name](draft)), []
    feed = {"x": np.linspace(-1, 1, 24, dtype=np.float32).reshape(3, 8)}

    def work():
        for target in ("ref", "cpu"):
            results.extend(graphkiln.compile(source, target=target, threads=1).run(feed).values())

    usual = threading.stack_size(256 << 10)
    thread = threading.Thread(target=work)
    thread.start()
    threading.stack_size(usual)
    thread.join()
    np.testing.assert_allclose(results[1], results[0], rtol=1e-3, atol=1e-4)
