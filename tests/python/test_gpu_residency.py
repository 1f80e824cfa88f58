"""Values that stay on a device: a session's state, and the arrays of runs that do not wait.

PoCL runs the same code as CUDA does, on arrays that only the library can make.
"""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import graphkiln
from graphkiln import _core, migraphx
from graphkiln._arrays import DeviceArray
from tests import small_models as models
from tests.python.test_session import APPEND, compiled, normal

X = np.arange(-6, 6, dtype=np.float32).reshape(3, 4)
LOOKUP = """(float[p, 4] past, int64[1] i) => (y, present) <float[2, 4] w = {1,2,3,4,5,6,7,8}> {
    y = Gather(w, i)
    present = Concat <axis = 0> (past, y)
}"""
LATE = "a run failed after it had returned: .*an index is out of range"


@pytest.fixture(params=["opencl", "cuda"])
def target(request):
    if not any(device.target == request.param for device in graphkiln.devices()):
        pytest.skip("there is no such device")
    return request.param


def there(target, **arrays):
    tensors = {name: _core.to_device(np.asarray(x), target, None) for name, x in arrays.items()}
    return {name: DeviceArray(tensor) for name, tensor in tensors.items()}


def here(array):
    return _core.to_host(array._tensor)


def test_a_cache_takes_none_of_the_hosts_memory(target):
    session = compiled(APPEND, target, memory_limit=2 << 20).session({"present": "past"})
    rows = normal(2, 20_000, 3)
    session.run({"past": rows[:, :0], "x": rows})
    for step in range(1, 12):
        assert session.run({"x": rows + step})["y"] == (rows + step).max()
    with pytest.raises(graphkiln.Error, match="memory_limit"):
        session.state()


def test_a_session_takes_arrays_on_either_side(target):
    session = compiled(APPEND, target).session({"present": "past"})
    rows = [normal(2, 4, 3), normal(2, 1, 3)]
    session.run(there(target, past=rows[0], x=rows[1]))
    for step, count in enumerate((1, 1, 30, 1, 2, 100)):
        rows.append(normal(2, count, 3) + step)
        if step % 3:
            y = here(session.run(there(target, x=rows[-1]))["y"])
        else:
            y = session.run({"x": rows[-1]})["y"]
        assert y == np.concatenate(rows, 1).max()
    np.testing.assert_array_equal(session.state()["past"], np.concatenate(rows, 1))


def test_outputs_go_into_buffers(target):
    model = graphkiln.compile(models.add_relu([3, 4]), target)
    feed, out = there(target, a=X, b=X), there(target, y=0 * X)
    assert model.run(feed, out=out)["y"] is out["y"]
    np.testing.assert_array_equal(here(out["y"]), np.maximum(2 * X, 0))
    with pytest.raises(graphkiln.Error, match='overlaps input "b"'):
        model.run(feed, out={"y": feed["b"]})
    with pytest.raises(graphkiln.Error, match=r"but the buffer for it is f32\[4, 3\]"):
        model.run(feed, out=there(target, y=X.reshape(4, 3)))


def test_an_input_whose_value_decides_a_shape_is_fetched(target):
    model = compiled("(float[3, 4] x, int64[2] to) => (y) { y = Reshape(x, to) }", target)
    for shape in (2, 6), (12, 1), (2, 6):
        y = model.run(there(target, x=X, to=shape))["y"]
        np.testing.assert_array_equal(here(y), X.reshape(shape), strict=True)


def test_an_index_out_of_range_is_reported_later(target):
    model = compiled(LOOKUP, target)
    inside, outside = (there(target, past=X, i=[i]) for i in (1, 2))
    good, bad = model.run(inside), model.run(outside)
    with pytest.raises(graphkiln.Error, match=LATE):
        model.synchronize()
    model.synchronize()
    for use in lambda: here(bad["y"]), lambda: model.run(inside | {"past": bad["present"]}):
        with pytest.raises(graphkiln.Error, match=LATE):
            use()
    for results in good, model.run(inside):
        assert here(results["y"]).tolist() == [[5, 6, 7, 8]]
    with pytest.raises(graphkiln.Error, match=r"(?<!returned): node .* out of range"):
        model.run({"past": X, "i": np.array([2])})


def on_another_thread(work):
    """Which has ended when this returns."""
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(work).result()


def wait_for_failure(array):
    with pytest.raises(graphkiln.Error, match=LATE):
        here(array)


def test_a_failure_reaches_the_thread_whose_run_it_was(target):
    model = compiled(LOOKUP, target)
    inside, outside = (there(target, past=X, i=[i]) for i in (1, 2))

    def meddle():
        wait_for_failure(bad)
        assert here(model.run(inside)["y"]).tolist() == [[5, 6, 7, 8]]
        model.synchronize()

    bad = model.run(outside)["y"]
    on_another_thread(meddle)
    with pytest.raises(graphkiln.Error, match=LATE):
        model.synchronize()
    model.synchronize()


def test_synchronize_reports_what_no_thread_has_seen(target):
    model = compiled(LOOKUP, target)
    inside, outside = (there(target, past=X, i=[i]) for i in (1, 2))
    seen = on_another_thread(lambda: model.run(outside))
    wait_for_failure(seen["y"])
    on_another_thread(lambda: model.run(outside))
    with pytest.raises(graphkiln.Error, match=LATE):
        model.synchronize()
    assert here(model.run(inside)["y"]).tolist() == [[5, 6, 7, 8]]


def test_a_step_that_throws_after_its_kernels_spoils_a_cache(target):
    text = LOOKUP.replace("(y, present)", "(y, present, words)").replace(
        "y = Gather(w, i)", 'y = Gather(w, i)\n words = Constant <value_strings = ["a"]> ()'
    )
    session = compiled(text, target).session({"present": "past"})
    session.run({"past": X, "i": np.array([0])})
    with pytest.raises(graphkiln.Error, match="cannot give strings"):
        session.run(there(target, i=[2]))
    with pytest.raises(graphkiln.Error, match="spoilt the state"):
        session.run({"i": np.array([0])})


def test_from_gpu_raises_for_what_was_written_through_an_address(target):
    if target != "cuda":
        pytest.skip("only CUDA has addresses")
    ports = [models.tensor("i", [1], np.int64)], [models.tensor("y", [1, 4])]
    gather = models.model([models.node("Gather", ["w", "i"], "y")], *ports, w=X)
    program = migraphx.parse_onnx_buffer(gather)
    program.compile(migraphx.get_target(target), offload_copy=False)
    buffer = migraphx.to_gpu(X[:1])
    y = migraphx.argument_from_pointer(buffer.get_shape(), buffer.data_ptr())
    for view in y, buffer:
        program.run_async({"i": migraphx.to_gpu([3]), "main:#output_0": y}, 0, "ihipStream_t")
        with pytest.raises(graphkiln.Error, match=LATE):
            migraphx.from_gpu(view)


def test_a_failure_that_comes_later_spoils_the_state(target):
    session = compiled(LOOKUP, target).session({"present": "past"})
    session.run(there(target, past=X, i=[0]))
    session.run(there(target, i=[2]))
    with pytest.raises(graphkiln.Error, match=LATE):
        session.run({"i": np.array([0])})
    with pytest.raises(graphkiln.Error, match='spoilt the state; give input "past" again'):
        session.run(there(target, i=[0]))
    session.run(there(target, past=X, i=[0]))
    np.testing.assert_array_equal(session.state()["past"], [*X, [1, 2, 3, 4]])


@pytest.mark.parametrize("shape", [[3, 4], []])
def test_migraphx_without_offload_copy(target, shape):
    program = migraphx.parse_onnx_buffer(models.add_relu(shape))
    program.compile(migraphx.get_target(target), offload_copy=False)
    shapes = program.get_parameter_shapes()
    assert list(shapes) == program.get_parameter_names() == ["a", "b", "main:#output_0"]
    given = {name: migraphx.generate_argument(shapes[name], seed=1) for name in "ab"}
    want = np.maximum(np.asarray(given["a"]) + np.asarray(given["b"]), 0)
    assert want.any()

    params = {name: migraphx.to_gpu(x) for name, x in given.items()}
    np.testing.assert_array_equal(migraphx.from_gpu(program.run(params)[0]), want)
    params["main:#output_0"] = migraphx.allocate_gpu(shapes["main:#output_0"])
    (y,) = program.run_async(params, 0, "ihipStream_t")
    migraphx.gpu_sync()
    for result in y, params["main:#output_0"]:
        np.testing.assert_array_equal(migraphx.from_gpu(result), want)
    with pytest.raises(graphkiln.Error, match='"a" must be on the GPU; use to_gpu'):
        program.run(params | given)
