"""CUDA arrays in and out. Most of these need PyTorch and an NVIDIA GPU."""

import ctypes

import numpy as np
import pytest

import graphkiln
from tests import small_models as models
from tests.small_models import node, tensor

X = np.arange(-6, 6, dtype=np.float32).reshape(3, 4)


class PretendedCuda:
    """A host array whose capsule says that it is on a CUDA device."""

    def __init__(self, values):
        self.values = values

    def __dlpack__(self, stream):
        assert stream == 1
        capsule = self.values.__dlpack__()
        pointer_of = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
        described = pointer_of(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, b"dltensor")
        ctypes.c_int32.from_address(described + 8).value = 2  # The device's type follows `data`.
        return capsule

    def __dlpack_device__(self):
        return 2, 0


@pytest.mark.parametrize(
    ("b", "out", "message"),
    [
        (PretendedCuda(X), None, 'which only target "cuda" takes'),
        (X, None, 'input "a" is on CUDA device 0, but "b" is on the host'),
        (PretendedCuda(X.T.copy().T), None, 'input "b" .* must be C-contiguous'),
        (PretendedCuda(X.astype(np.complex64)), None, "DLPack's type 5, of 64 bits"),
        (PretendedCuda(X), {"y": X.copy()}, "takes no buffers"),
    ],
)
def test_refusals(b, out, message):
    model = graphkiln.compile(models.add_relu([3, 4]))
    with pytest.raises(graphkiln.Error, match=message):
        model.run({"a": PretendedCuda(X), "b": b}, out=out)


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


def test_it_is_ordered_with_the_callers_stream(torch):
    model = graphkiln.compile(models.add_relu([1 << 24]), "cuda")
    with torch.cuda.stream(torch.cuda.Stream()):
        x = torch.zeros(1 << 24, device="cuda")
        for step in range(1, 10):
            torch.cuda._sleep(1_000_000)
            x.fill_(step)
            y = model.run({"a": x, "b": x})["y"]
            x.fill_(-1)
            assert torch.from_dlpack(y).eq(2 * step).all()
