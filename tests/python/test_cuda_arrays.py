"""CUDA arrays in and out. Most of these need PyTorch and an NVIDIA GPU."""

import ctypes
from types import SimpleNamespace

import numpy as np
import pytest

import graphkiln
from graphkiln import migraphx
from tests import small_models as models
from tests.small_models import node, tensor

X = np.arange(-6, 6, dtype=np.float32).reshape(3, 4)


def dltensor_in(capsule):
    pointer_of = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
    return pointer_of(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, b"dltensor")


class PretendedCuda:
    """A host array whose capsule says that it is on a CUDA device."""

    def __init__(self, values):
        self.values = values

    def __dlpack__(self, stream):
        assert stream == 1
        capsule = self.values.__dlpack__()
        # The device's type follows `data`.
        ctypes.c_int32.from_address(dltensor_in(capsule) + 8).value = 2
        return capsule

    def __dlpack_device__(self):
        return 2, 0


@pytest.mark.parametrize(
    ("b", "out", "message"),
    [
        (PretendedCuda(X), None, 'which only target "cuda" takes'),
        (X, None, '"a" is on CUDA device 0, but input "b" is on the host'),
        (PretendedCuda(X.T.copy().T), None, 'input "b" .* must be C-contiguous'),
        (PretendedCuda(X.astype(np.complex64)), None, "DLPack's type 5, of 64 bits"),
        (PretendedCuda(X), {"y": X.copy()}, 'the buffer for output "y" is on the host'),
    ],
)
def test_refusals(b, out, message):
    model = graphkiln.compile(models.add_relu([3, 4]))
    with pytest.raises(graphkiln.Error, match=message):
        model.run({"a": PretendedCuda(X), "b": b}, out=out)


@pytest.mark.parametrize(
    ("x", "stream", "message"),
    [
        (X, 0, 'takes CUDA arrays, but "a" is on the host'),
        (X, -1, "stream must be a CUDA stream or its handle, not -1"),
        (X, "default", "stream must be"),
        (PretendedCuda(X), SimpleNamespace(cuda_stream=0), 'only target "cuda"'),
        (PretendedCuda(X), SimpleNamespace(__cuda_stream__=lambda: (0, 1)), 'only target "cuda"'),
    ],
)
def test_refusals_of_a_stream(x, stream, message):
    with pytest.raises(graphkiln.Error, match=message):
        graphkiln.compile(models.add_relu([3, 4])).run({"a": x, "b": x}, stream=stream)


@ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.py_object, ctypes.c_void_p)
def describe(array, dltensor):
    array.capsule = PretendedCuda(array.values).__dlpack__(stream=1)
    ctypes.memmove(dltensor, dltensor_in(array.capsule), 48)
    return 0


@ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.c_int32, ctypes.c_int32, ctypes.POINTER(ctypes.c_void_p))
def current_stream(_type, _device, stream):
    stream[0] = 77
    return 0


class Exchanged(PretendedCuda):
    """Its library has DLPack's table of C functions, and 77 as its current stream."""

    functions = (ctypes.cast(f, ctypes.c_void_p).value for f in (describe, current_stream))
    table = (ctypes.c_void_p * 7)(1, 0, 0, 0, 0, *functions)
    name = b"dlpack_exchange_api"
    __dlpack_c_exchange_api__ = ctypes.PYFUNCTYPE(
        ctypes.py_object, ctypes.c_void_p, ctypes.c_char_p, ctypes.c_void_p
    )(("PyCapsule_New", ctypes.pythonapi))(table, name, None)

    def __dlpack__(self, stream):
        raise BufferError(f"asked to order stream {stream}")


@pytest.mark.parametrize(
    ("b", "stream", "message"),
    [
        (Exchanged(X), None, 'only target "cuda"'),
        (Exchanged(X), 77, 'only target "cuda"'),
        (Exchanged(X), 78, "asked to order stream 78"),
        (Exchanged(X.T), None, "asked to order stream 1"),
        (PretendedCuda(X), None, "asked to order stream 1"),
    ],
)
def test_dlpack_is_skipped_only_on_the_arrays_own_stream(b, stream, message):
    with pytest.raises(graphkiln.Error, match=message):
        graphkiln.compile(models.add_relu([3, 4])).run({"a": Exchanged(X), "b": b}, stream=stream)


@pytest.fixture(scope="module")
def torch():
    if not any(device.target == "cuda" for device in graphkiln.devices()):
        pytest.skip("there is no CUDA device")
    return pytest.importorskip("torch")


def with_host_step():
    """The input goes to a step on the host, whose result is one output and feeds a kernel."""
    nodes = [node("NonZero", ["x"], "where"), node("Neg", ["where"], "y")]
    outputs = [tensor(name, None, np.int64) for name in ("where", "y")]
    return models.model(nodes, [tensor("x", [3, 4])], outputs)


def with_repeats():
    """Its outputs are an input, a constant, and one result twice."""
    sources = {"same": "x", "constant": "w", "again": "y"}
    nodes = [node("Relu", ["x"], "y"), *(node("Identity", [x], y) for y, x in sources.items())]
    outputs = [tensor(name, None) for name in ("y", *sources)]
    return models.model(nodes, [tensor("x", [3, 4])], outputs, w=2 * X)


@pytest.mark.parametrize(
    ("source", "feed"),
    [
        (models.add_relu([3, 4]), {"a": X, "b": X + 1}),
        (models.add_relu(["n", 4]), {"a": X[:0], "b": X[:0]}),
        (models.sum_over_given_axis(), {"x": X[:2, :3].copy(), "axis": np.array([1])}),
        (with_host_step(), {"x": X}),
        (with_repeats(), {"x": X}),
    ],
    ids=["kernel", "empty", "value read", "host step", "repeats"],
)
def test_results_match_those_on_the_host(torch, source, feed):
    want = graphkiln.compile(source, "ref").run(feed)
    model = graphkiln.compile(source, "cuda")
    on_device = {name: torch.from_numpy(array).cuda() for name, array in feed.items()}
    for _ in range(3):
        got = {name: torch.from_dlpack(y) for name, y in model.run(on_device).items()}
        np.testing.assert_equal({name: y.cpu().numpy() for name, y in got.items()}, want)
        addresses = [y.data_ptr() for y in (*got.values(), *on_device.values()) if y.numel()]
        assert len(set(addresses)) == len(addresses)
        np.testing.assert_equal(model.run(feed), want)


def test_a_result_is_an_input_of_the_next_run(torch):
    model = graphkiln.compile(models.add_relu([3, 4]), "cuda")
    x = torch.from_numpy(X).cuda()
    y = model.run({"a": x, "b": x})["y"]
    assert (type(y), y.dtype, y.shape) == (graphkiln.CudaArray, np.float32, (3, 4))
    z = torch.from_dlpack(model.run({"a": y, "b": y})["y"])
    np.testing.assert_array_equal(z.cpu().numpy(), np.maximum(4 * X, 0))


class OnlyDlpack:
    """As the arrays of a library that does not tell its current stream."""

    def __init__(self, x):
        self.__dlpack__, self.__dlpack_device__ = x.__dlpack__, x.__dlpack_device__


@pytest.mark.parametrize("wrap", [lambda x: x, OnlyDlpack], ids=["torch", "other"])
def test_it_is_ordered_with_the_callers_stream(torch, wrap):
    model = graphkiln.compile(models.add_relu([1 << 24]), "cuda")
    with torch.cuda.stream(torch.cuda.Stream()):
        x, out = torch.zeros(2, 1 << 24, device="cuda")
        for step in range(1, 10):
            torch.cuda._sleep(1_000_000)
            x.fill_(step)
            feed = {"a": wrap(x), "b": wrap(x)}
            y = model.run(feed)["y"]
            model.run(feed, out={"y": wrap(out)})
            x.fill_(-1)
            assert out.eq(2 * step).all()
            assert torch.from_dlpack(y).eq(2 * step).all()


def lookup():
    """y = X[i]"""
    ports = [tensor("i", ["n"], np.int64)], [tensor("y", None)]
    return models.model([node("Gather", ["w", "i"], "y")], *ports, w=X)


@pytest.mark.parametrize("names_it", [False, True])
def test_a_run_does_not_wait_for_its_stream(torch, names_it):
    model = graphkiln.compile(lookup(), "cuda")
    stream = torch.cuda.Stream()
    with torch.cuda.stream(stream):
        i = torch.tensor([2, 0], device="cuda")
        for cycles in 1, 1, 1, 500_000_000:
            stream.synchronize()
            torch.cuda._sleep(cycles)
            y = torch.from_dlpack(model.run({"i": i}, stream=stream if names_it else None)["y"])
        assert not stream.query()
        np.testing.assert_array_equal(y.cpu().numpy(), X[[2, 0]])


def test_streams_take_turns_with_one_model(torch):
    model = graphkiln.compile(models.add_relu([1 << 22]), "cuda")
    streams = [torch.cuda.Stream() for _ in range(3)]
    inputs = [torch.full([1 << 22], float(step), device="cuda") for step in range(12)]
    outputs = [torch.empty((1 << 22) + 1, device="cuda")[1:] for _ in inputs]  # Not aligned.
    for step, (x, y) in enumerate(zip(inputs, outputs, strict=True)):
        with torch.cuda.stream(streams[step % 3]):
            torch.cuda._sleep(2_000_000 * (step % 2))
        model.run({"a": x, "b": x}, out={"y": y}, stream=streams[step % 3].cuda_stream)
    model.synchronize()
    assert all(y.eq(2 * step).all() for step, y in enumerate(outputs))


def test_an_index_out_of_range_gives_nan_and_fails_the_next_run(torch):
    model = graphkiln.compile(lookup(), "cuda")
    good, bad = torch.tensor([[0, 1], [0, 3]], device="cuda")
    y = torch.zeros(2, 4, device="cuda")
    model.run({"i": bad}, out={"y": y})
    assert y.isnan().all()
    with pytest.raises(graphkiln.Error, match=r"after it had returned: .* out of range"):
        model.run({"i": good})
    np.testing.assert_array_equal(torch.from_dlpack(model.run({"i": good})["y"]).cpu(), X[:2])
    result = model.run({"i": bad})["y"]
    torch.cuda.synchronize()
    with pytest.raises(graphkiln.Error, match="out of range"):
        torch.from_dlpack(result)


def test_migraphx_runs_on_addresses_and_a_stream(torch):
    program = migraphx.parse_onnx_buffer(models.add_relu([3, 4]))
    program.compile(migraphx.get_target("cuda"), offload_copy=False)
    with torch.cuda.stream(stream := torch.cuda.Stream()):
        x, y = torch.from_numpy(X).cuda(), torch.empty(3, 4, device="cuda")
        params = {
            name: migraphx.argument_from_pointer(shape, (x if name in "ab" else y).data_ptr())
            for name, shape in program.get_parameter_shapes().items()
        }
        assert program.run_async(params, stream.cuda_stream, "")[0].data_ptr() == y.data_ptr()
        np.testing.assert_array_equal(y.cpu().numpy(), np.maximum(2 * X, 0))
