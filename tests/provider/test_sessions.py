"""Sessions of the real ONNX Runtime with the provider, against its own kernels."""

import json
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest

from graphkiln import provider

SPINNING = "session.intra_op.allow_spinning"
# graphkiln lacks this one.
UNKNOWN = "com.microsoft.Inverse"


def parse(graph, **constants):
    header = '<ir_version: 10, opset_import: ["": 21, "com.microsoft": 1, "ai.onnx.ml": 3]>'
    model = onnx.parser.parse_model(f"{header} g {graph}")
    for name, array in constants.items():
        model.graph.initializer.append(onnx.numpy_helper.from_array(array, name))
    return model


def floats(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape).astype(np.float32)


def unoptimised():
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    return options


def open_session(model, options=None, **settings):
    options = options or unoptimised()
    provider.add_to(options, **settings)
    return onnxruntime.InferenceSession(model.SerializeToString(), options)


def assert_same(got, want):
    for a, b in zip(got, want, strict=True):
        if np.asarray(b).dtype.kind == "f":
            np.testing.assert_allclose(a, b, rtol=1e-4, atol=1e-5, strict=True)
        else:
            np.testing.assert_array_equal(a, b, strict=True)


@pytest.fixture
def check(tmp_path):
    """Compares results. Gives the number of partitions that ran, and the operators left."""

    def compare(model, *feeds, **settings):
        options = unoptimised()
        options.enable_profiling = True
        options.profile_file_prefix = str(tmp_path / "profile")
        session = open_session(model, options, **settings)
        oracle = onnxruntime.InferenceSession(model.SerializeToString(), unoptimised())
        for feed in feeds:
            for _ in range(2):  # The second run writes in place.
                assert_same(session.run(None, feed), oracle.run(None, feed))
        events = json.loads(Path(session.end_profiling()).read_text())
        nodes = [event["args"] for event in events if "provider" in event.get("args", {})]
        ours = {node["op_name"] for node in nodes if node["provider"] == provider.NAME}
        return len(ours), {node["op_name"] for node in nodes} - ours

    return compare


def dense():
    graph = "(float[n, 8] x) => (float[n, 4] y) { p = MatMul(x, w) y = Relu(p) }"
    return parse(graph, w=floats(8, 4))


@pytest.mark.parametrize("target", ["cpu", "ref"])
def test_sizes_that_vary_and_empty_tensors(check, target):
    feeds = [{"x": floats(n, 8)} for n in (3, 1, 0, 7, 3)]
    assert check(dense(), *feeds, target=target) == (1, set())


def test_one_name_for_two_sizes(check):
    model = parse("(float[n] a, float[n] b) => (float[?] y) { y = Add(a, b) }")
    feeds = [{"a": floats(m), "b": floats(n)} for m, n in [(3, 3), (1, 4), (4, 1)]]
    assert check(model, *feeds) == (1, set())


def test_a_size_that_depends_on_elements(check):
    model = parse("(float[3] x) => (int64[1, ?] y) { y = NonZero(x) }")
    feeds = [{"x": np.float32(x)} for x in ([1, 0, 1], [0, 0, 0], [1, 1, 1])]
    assert check(model, *feeds) == (1, set())


def test_a_size_that_depends_on_an_integer(check):
    graph = "(float[n] x, int64[1] end) => (float[?] y) { y = Slice(x, start, end) }"
    feeds = [{"x": floats(5), "end": np.int64([end])} for end in (9, 2, -1, 0)]
    assert check(parse(graph, start=np.int64([0])), *feeds) == (1, set())


def test_scalars_and_unknown_ranks(check):
    model = parse("(float[] x, float k) => (float[] y) { y = Mul(x, k) }")
    feeds = [{"x": floats(*shape), "k": floats()} for shape in [(), (2, 3), (4,)]]
    assert check(model, *feeds) == (1, set())


def test_a_misaligned_input(check):
    x = np.frombuffer(b"." + floats(2, 8).tobytes(), np.float32, offset=1).reshape(2, 8)
    assert check(dense(), {"x": x}) == (1, set())


def test_an_unknown_operator_with_a_path_around_it(check):
    graph = f"""(float[3, 3] x) => (float[3, 3] y, float[3, 3] a) {{
        a = Add(x, w)  b = {UNKNOWN}(a)  c = Tanh(a)  d = Mul(b, w)  y = Add(c, d) }}"""
    assert check(parse(graph, w=floats(3, 3, seed=1)), {"x": floats(3, 3)}) == (2, {"Inverse"})


def test_weights_are_dequantised_in_their_readers_partition(check):
    graph = f"""(float[3, 3] x) => (float[3, 3] y) {{
        w = DequantizeLinear(q, scale)  a = {UNKNOWN}(x)  y = Mul(a, w) }}"""
    model = parse(graph, scale=np.array(0.5, np.float32))
    model.graph.initializer.append(
        onnx.helper.make_tensor("q", onnx.TensorProto.INT4, (3, 3), range(-4, 5))
    )
    assert check(model, {"x": floats(3, 3)}) == (1, {"Inverse"})


def test_sequences_and_strings_are_left(check):
    graph = """(float[4] x, string[2] s) => (float[4] y, string[2] t) {
        a = Neg(x)  parts = SplitToSequence(a)  b = ConcatFromSequence<axis = 0>(parts)
        y = Abs(b)  t = Identity(s) }"""
    left = {"SplitToSequence", "ConcatFromSequence", "Identity"}
    assert check(parse(graph), {"x": floats(4), "s": np.array(["a", "b"], object)}) == (2, left)


def test_attributes_of_each_kind_and_operands_left_out(check):
    graph = """(float[2, 1, 3] x, int64[1] shape) => (float[] h, float[] y, int32[] z) {
        "", h = RNN<hidden_size = 2, activations = ["Relu"], direction = "forward">(x, w, r)
        a = Clip(x, "", top)  b = LeakyRelu<alpha = 0.3>(a)  c = Transpose<perm = [1, 0, 2]>(b)
        y = ai.onnx.ml.Scaler<offset = [1.0], scale = [0.5]>(c)
        z = ConstantOfShape<value = int32[1] {7}>(shape) }"""
    model = parse(graph, w=floats(1, 2, 3), r=floats(1, 2, 2), top=np.array(0.5, np.float32))
    assert check(model, {"x": floats(2, 1, 3), "shape": np.int64([2])}) == (1, set())


def test_a_feed_overrides_an_initializer(check):
    model = parse("(float[3] x, float[3] w) => (float[3] y) { y = Add(x, w) }", w=floats(3, seed=1))
    x = floats(3)
    assert check(model, {"x": x}, {"x": x, "w": floats(3, seed=2)}, {"x": x}) == (1, set())


def test_a_node_whose_result_nobody_reads(check):
    graph = f"(float[3, 3] x) => (float[3, 3] y) {{ y = {UNKNOWN}(x)  unused = Relu(y) }}"
    assert check(parse(graph), {"x": floats(3, 3)})[1] >= {"Inverse"}


def test_branches_read_the_scope_around_them(check):
    graph = """(bool c, float[n, 8] x) => (float[n, 8] y) {
        a = Tanh(x)
        b = If(c) <then_branch = t () => (float[n, 8] p) { p = MatMul(a, w) },
                   else_branch = e () => (float[n, 8] q) { q = Sub(x, a) }>
        y = Add(a, b) }"""
    feeds = [{"c": np.array(c), "x": floats(2, 8)} for c in (True, False)]
    assert check(parse(graph, w=floats(8, 8)), *feeds) == (4, {"If"})


def test_a_loop_whose_value_outgrows_its_declared_shape(check):
    graph = """(int64 n, float[1] x) => (float[?] y) {
        y = Loop(n, "", x) <body = b (int64 i, bool c, float[1] v) => (bool d, float[?] u) {
            d = Identity(c)  s = Mul(v, w)  u = Concat<axis = 0>(s, x) }> }"""
    feed = {"n": np.array(3), "x": floats(1)}
    assert check(parse(graph, w=np.float32([2])), feed) == (1, {"Loop"})


def test_concurrent_runs():
    model = dense()
    session = open_session(model, threads=2)
    oracle = onnxruntime.InferenceSession(model.SerializeToString())
    feeds = [{"x": floats(1 + i // 4 % 3, 8, seed=i)} for i in range(400)]
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda feed: session.run(None, feed), feeds))
    for feed, result in zip(feeds, results, strict=True):
        assert_same(result, oracle.run(None, feed))


def test_a_failed_run_leaves_the_session_usable():
    session = open_session(
        parse("(float[m] a, float[n] b) => (float[?] y) { [sum] y = Add(a, b) }")
    )
    with pytest.raises(Exception, match='node "sum"'):
        session.run(None, {"a": floats(2), "b": floats(3)})
    assert_same(session.run(None, {"a": floats(2), "b": floats(2)}), [2 * floats(2)])
    assert session.get_providers()[0] == provider.NAME


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"threads": "2x"}, 'threads must be a whole number, not "2x"'),
        ({"threads": -1}, "threads"),
        ({"precision": "f8"}, "precision"),
        ({"target": "tpu"}, "target"),
        ({"thread": 1}, 'there is no option "thread"'),
    ],
)
def test_a_bad_option(settings, words):
    with pytest.raises(Exception, match=f"the options of {provider.NAME}: .*{words}"):
        open_session(dense(), **settings)


def test_spinning_is_off_unless_the_user_chose():
    plain, chosen = unoptimised(), unoptimised()
    chosen.add_session_config_entry(SPINNING, "1")
    for options in (plain, chosen):
        provider.add_to(options)
    assert [x.get_session_config_entry(SPINNING) for x in (plain, chosen)] == ["0", "1"]


def test_one_buffer_may_be_bound_as_an_input_and_as_an_output():
    model = parse("(float[3, 3] x) => (float[3, 3] y) { t = Transpose(x) y = Add(t, x) }")
    session = open_session(model, onnxruntime.SessionOptions())
    expected = floats(3, 3)
    state = onnxruntime.OrtValue.ortvalue_from_numpy(expected.copy())
    binding = session.io_binding()
    binding.bind_ortvalue_input("x", state)
    binding.bind_ortvalue_output("y", state)
    for _ in range(3):
        session.run_with_iobinding(binding)
        expected = expected + expected.T
        assert_same([state.numpy()], [expected])
