import gc
import pickle
import subprocess
import sys
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import graphkiln
from graphkiln import Composition, Error, Graph, HostFunction

X = np.random.default_rng(0).standard_normal((4, 6), np.float32)


def around(name, outputs=1, domain="mine", dtype=np.float32, opset=None, **attributes):
    """An ONNX file with that operator between two others."""
    graph = Graph(opset)
    x = graph.op("Neg", graph.input("x", dtype, ("n", 6)))
    results = graph.op(name, x, domain=domain, outputs=outputs, name="middle", **attributes)
    for index, result in enumerate(results):
        graph.output(f"y{index}", graph.op("Abs", result))
    return graph.to_bytes()


def run(file, operator, x=X, **options):
    return list(graphkiln.compile(file, custom_ops=[operator], **options).run({"x": x}).values())


def shifted(graph, x, by):
    return graph.op("Add", x, np.full(x.shape[1], by, x.dtype))


def steps_of(model):
    model._run({"x": X}, {}, None, None, steps := [])
    return len(steps)


def test_a_composition_fuses_and_a_function_is_a_step():
    file = around("Shift", by=0.5)
    operators = (
        Composition("mine", "Shift", shifted),
        HostFunction("mine", "Shift", lambda x, by: x + by),
    )
    models = [graphkiln.compile(file, custom_ops=[each]) for each in operators]
    for model in models:
        np.testing.assert_array_equal(model.run({"x": X})["y0"], abs(0.5 - X))
    assert [steps_of(model) for model in models] == [1, 3]


def test_a_composition_has_its_own_opset_and_may_use_other_custom_operators():
    def halves(graph, x):
        return graph.op(
            "Split", graph.op("Twice", x, domain="mine"), axis=1, num_outputs=2, outputs=2
        )

    operators = (
        Composition("mine", "Halves", halves),
        HostFunction("mine", "Twice", lambda x: 2 * x),
    )
    results = graphkiln.compile(around("Halves", 2, opset=9), custom_ops=operators).run({"x": X})
    np.testing.assert_array_equal(np.hstack(list(results.values())), abs(2 * X))


@pytest.mark.parametrize("target", ["ref", "cpu", "opencl"])
@pytest.mark.parametrize("dtype", [np.float32, np.float16])
def test_a_function_with_sizes_of_its_inputs_and_of_its_own(target, dtype):
    def types(x):
        return [(np.int64, x.shape[:1]), (x.dtype, ["found"]), (x.dtype, ["found", None])]

    def function(x):
        return x.argmax(1), x[x > 0], x[x > 0][:, None].repeat(2, 1)

    operator = HostFunction("mine", "Find", function, types)
    model = graphkiln.compile(around("Find", 3, dtype=dtype), target, custom_ops=[operator])
    assert model.outputs[0].shape == ("n",)
    for x in (X.astype(dtype), abs(X[:1]).astype(dtype)):
        for got, want in zip(model.run({"x": x}).values(), function(-x), strict=True):
            np.testing.assert_array_equal(got, want, strict=True)
    assert model.compile_count == 1


def test_a_size_that_a_function_decides_is_new_in_each_node():
    graph = Graph()
    once = graph.op("Rest", graph.input("x", np.float32, X.shape), domain="mine")
    graph.output("y", graph.op("Rest", once, domain="mine"))
    operator = HostFunction("mine", "Rest", lambda x: x[1:], lambda x: (x.dtype, ["left", 6]))
    np.testing.assert_array_equal(run(graph, operator)[0], X[2:])


def test_a_composition_may_use_the_operator_that_it_replaces():
    operator = Composition("", "Relu", lambda graph, x: graph.op("Relu", graph.op("Neg", x)))
    np.testing.assert_array_equal(run(around("Relu", domain=""), operator)[0], X.clip(0))


def test_load_ignores_operators_that_the_model_was_not_compiled_with(tmp_path):
    graphkiln.compile(around("Relu", domain="")).save(tmp_path / "model.kiln")
    model = graphkiln.load(tmp_path / "model.kiln", custom_ops=[HostFunction("", "Relu", abs)])
    np.testing.assert_array_equal(model.run({"x": X})["y0"], (-X).clip(0))


def test_attributes_arrive_by_name():
    seen = {}

    def function(x, **attributes):
        seen.update(attributes)
        return x

    given = {"a": 1, "b": 0.5, "c": "text", "d": [1, 2], "e": [0.25], "f": ["x", "y"]}
    run(around("Look", g=np.arange(3), **given), HostFunction("mine", "Look", function))
    assert seen.pop("g").tolist() == [0, 1, 2]
    assert seen == given


def test_a_function_of_constants_runs_each_time_and_may_keep_what_it_gets():
    kept = []

    def count(x):
        kept.append(x)
        x += len(kept)
        return x

    graph = Graph()
    graph.output("y", graph.op("Count", np.zeros(2), domain="mine"))
    model = graphkiln.compile(graph, custom_ops=[HostFunction("mine", "Count", count)])
    results = [model.run({})["y"] for _ in range(3)]
    assert [x[0] for x in results] == [x[0] for x in kept] == [1, 2, 3]


def test_a_function_may_run_another_model_on_many_threads():
    inner = graphkiln.compile(around("Relu", domain=""))
    operator = HostFunction("mine", "Inner", lambda x: inner.run({"x": x})["y0"])
    model = graphkiln.compile(around("Inner"), custom_ops=[operator])
    with ThreadPoolExecutor(4) as pool:
        results = pool.map(lambda k: model.run({"x": X * k})["y0"], range(40))
    for k, got in enumerate(results):
        np.testing.assert_array_equal(got, (X * k).clip(0))


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        (lambda x: 1 / 0, "ZeroDivisionError: division by zero"),
        (lambda x: x[:1], r"gives f32\[1, 6\] as result 0, but its types say f32\[4, 6\]"),
        (lambda x: x[0], r"gives f32\[6\] as result 0"),
        (lambda x: x.astype(float), r"gives f64\[4, 6\]"),
        (lambda x: (x, x), "gives 2 results"),
        (lambda x: None, "must be a numpy value"),
    ],
)
def test_a_function_s_fault_names_the_node_and_the_model_stays_usable(fault, message):
    functions = [lambda x: x, fault]
    operator = HostFunction("mine", "Op", lambda x: functions.pop()(x))
    model = graphkiln.compile(around("Op"), custom_ops=[operator])
    with pytest.raises(Error, match=f'node "middle" .*{message}'):
        model.run({"x": X})
    np.testing.assert_array_equal(model.run({"x": X})["y0"], abs(X))


@pytest.mark.parametrize(
    ("operator", "message"),
    [
        (Composition("mine", "Op", lambda graph, x: graph.op("Relu", x, x)), "middle.*at most 1"),
        (Composition("mine", "Op", lambda graph, x: ()), "middle.*1 outputs"),
        (Composition("mine", "Op", lambda g, x: g.op("Op", x, domain="mine")), "not supported"),
        (HostFunction("mine", "Op", abs, lambda x: (x.dtype, [-3])), "middle.*-3 as a size"),
        (HostFunction("mine", "Op", abs, lambda x: (x.dtype, [0.5])), "middle"),
        (HostFunction("mine", "Op", abs, lambda x: x.size), "middle.*AttributeError"),
        (HostFunction("other", "Op", abs), "unsupported operator: mine.Op"),
        (abs, "custom_ops must be a list of Composition and HostFunction"),
    ],
)
def test_faults_when_compiling(operator, message):
    with pytest.raises(Error, match=message):
        run(around("Op"), operator)


@pytest.mark.parametrize(("domain", "name"), [("mine", "Op"), ("", "Relu")])
def test_a_saved_model_asks_for_the_operators_that_it_needs(tmp_path, domain, name):
    needed, unused = HostFunction(domain, name, np.square), HostFunction("mine", "Unused", abs)
    model = graphkiln.compile(around(name, domain=domain), custom_ops=[needed, unused])
    model.save(tmp_path / "model.kiln")
    with pytest.raises(Error, match=f"needs the custom operator .*{name}.*give that to load"):
        graphkiln.load(tmp_path / "model.kiln")
    loaded = graphkiln.load(tmp_path / "model.kiln", custom_ops=[needed])
    for each in (model, loaded, pickle.loads(pickle.dumps(model))):
        np.testing.assert_array_equal(each.run({"x": X})["y0"], X * X)


def test_quantising_keeps_them():
    graph = Graph()
    squares = graph.op("Op", graph.input("x", np.float32, X.shape), domain="mine")
    graph.output("y", graph.op("MatMul", squares, np.ones((6, 8), np.float32)))
    model = graphkiln.compile(graph, custom_ops=[HostFunction("mine", "Op", np.square)])
    int8 = pickle.loads(pickle.dumps(graphkiln.quantize_int8(model, [{"x": X}])))
    np.testing.assert_allclose(int8.run({"x": X})["y"][:, 0], (X * X).sum(1), rtol=0.05)


def test_a_session_keeps_the_callbacks_alive_and_a_cycle_is_collected():
    class Owner:
        def __init__(self):
            operator = HostFunction("mine", "Op", lambda x: x * self.factor)
            self.factor, self.model = 2, graphkiln.compile(around("Op"), custom_ops=[operator])

    owner = Owner()
    session, alive = owner.model.session(), weakref.ref(owner)
    del owner
    gc.collect()
    np.testing.assert_array_equal(session.run({"x": X})["y0"], abs(2 * X))
    del session
    gc.collect()
    assert alive() is None


def exits_cleanly(script):
    start = """
import os, signal, threading, time, numpy as np, graphkiln
graph, called = graphkiln.Graph(), threading.Event()
graph.output("y", graph.op("Op", np.zeros(2), domain="mine"))
"""
    return subprocess.run([sys.executable, "-c", start + script], timeout=60).returncode == 0


def test_ctrl_c_in_a_callback_is_no_error():
    assert exits_cleanly("""
signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job starts without it.
def interrupted(x):
    raise KeyboardInterrupt
model = graphkiln.compile(graph, custom_ops=[graphkiln.HostFunction("mine", "Op", interrupted)])
try:
    try:
        model.run({})
    except graphkiln.Error:
        pass
    time.sleep(0)
    exit(1)
except KeyboardInterrupt:
    pass
""")


def test_a_child_can_use_a_model_whose_compilation_was_in_a_callback():
    assert exits_cleanly("""
def build(graph, x):
    called.set()
    time.sleep(0.3)
    return x
graph.input("of_any_rank", np.float32, None)  # So it is compiled in its first run.
model = graphkiln.compile(graph, custom_ops=[graphkiln.Composition("mine", "Op", build)])
feed = {"of_any_rank": np.zeros(1, np.float32)}
for _ in range(2):
    threading.Thread(target=model.run, args=[feed]).start()
called.wait()
if os.fork() == 0:
    os._exit(len(model.run(feed)) - 1)
assert os.wait()[1] == 0
""")


def test_the_process_exits_while_a_daemon_thread_calls_back():
    assert exits_cleanly("""
operator = graphkiln.HostFunction("mine", "Op", lambda x: called.set() or x)
model = graphkiln.compile(graph, custom_ops=[operator])
def work():
    while True:
        model.run({})
threading.Thread(target=work, daemon=True).start()
called.wait()
""")
