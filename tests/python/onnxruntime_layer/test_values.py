"""OrtValue and IOBinding, with the real library as the oracle."""

import ctypes

import numpy as np
import onnx
import onnxruntime as real
import pytest

import graphkiln.onnxruntime as ours
from graphkiln import _core
from graphkiln.onnxruntime import _providers
from tests.python.onnxruntime_layer.common import TWO_OUTPUTS, X, assert_alike


def test_io_binding():
    def run_twice(ort):
        session, y = ort.InferenceSession(TWO_OUTPUTS), np.zeros_like(X)
        x = ort.OrtValue.ortvalue_from_numpy(X.copy(), "cpu", 0)
        binding = session.io_binding()
        binding.bind_ortvalue_input("x", x)
        binding.bind_output("positive", "cpu", 0)
        binding.bind_ortvalue_output("negated", ort.OrtValue.ortvalue_from_numpy(y))
        session.run_with_iobinding(binding, ort.RunOptions())
        first = [each.copy() for each in binding.copy_outputs_to_cpu()]
        x.update_inplace(X + 1)
        session.run_with_iobinding(binding)
        values = binding.get_outputs()
        return (
            first,
            y,
            [(v.numpy().copy(), v.shape(), v.data_type(), v.device_name()) for v in values],
        )

    assert_alike(run_twice)


@pytest.mark.parametrize("element_type", [np.float32, onnx.TensorProto.FLOAT])
def test_binding_by_address(element_type):
    def run_twice(ort):
        session, x, y = ort.InferenceSession(TWO_OUTPUTS), X.copy(), np.zeros_like(X)
        binding = ort.IOBinding(session)
        binding.bind_input("x", "cpu", 0, element_type, x.shape, x.ctypes.data)
        binding.bind_output("negated", "cpu", 0, element_type, y.shape, y.ctypes.data)
        session.run_with_iobinding(binding)
        first = y.copy()
        x += 1
        session.run_with_iobinding(binding)
        return first, y, binding.copy_outputs_to_cpu()

    assert_alike(run_twice)


def test_one_buffer_as_input_and_output():
    session, value = ours.InferenceSession(TWO_OUTPUTS), ours.OrtValue.ortvalue_from_numpy(X.copy())
    binding = session.io_binding()
    binding.bind_ortvalue_input("x", value)
    binding.bind_ortvalue_output("negated", value)
    binding.bind_output("positive")
    session.run_with_iobinding(binding)
    np.testing.assert_array_equal(binding.copy_outputs_to_cpu(), [-X, np.maximum(X, 0)])


@pytest.mark.parametrize("dtype", "?Biqef")
def test_what_a_value_says_of_itself(dtype):
    def describe(ort):
        array = X.astype(dtype)
        value = ort.OrtValue.ortvalue_from_numpy(array)
        asked = "shape data_type element_type tensor_size_in_bytes device_name has_value is_tensor"
        asked += " is_tensor_sequence is_sparse_tensor numpy"
        answers = [getattr(value, name)() for name in asked.split()]
        return answers, np.asarray(value), value.data_ptr() == array.ctypes.data

    assert_alike(describe)


def test_dlpack_shares_memory_both_ways():
    array = X.copy()
    value = ours.OrtValue.from_dlpack(array)
    assert value.data_ptr() == array.ctypes.data == np.from_dlpack(value).ctypes.data
    assert real.OrtValue.from_dlpack(value).data_ptr() == array.ctypes.data
    assert ours.OrtValue.from_dlpack(array.__dlpack__()).data_ptr() == array.ctypes.data


def test_run_with_ort_values():
    def run(ort):
        feed = {"x": ort.OrtValue.ortvalue_from_numpy(X)}
        return [
            y.numpy() for y in ort.InferenceSession(TWO_OUTPUTS).run_with_ort_values(None, feed)
        ]

    assert_alike(run)


@pytest.fixture
def pretended_gpu(monkeypatch):
    """Its memory is the host's, so that copies can be followed without a driver."""
    blocks = []

    def to_device(array, _, device):
        blocks.append(array.copy())
        dtype = _core.DType[array.dtype.name]
        return _core.cuda_view(dtype, array.shape, blocks[-1].ctypes.data, device)

    def to_host(tensor):
        array = np.empty(tensor.shape, tensor.dtype.name)
        ctypes.memmove(array.ctypes.data, tensor.cuda_address, array.nbytes)
        return array

    def overwrite(tensor, array):
        ctypes.memmove(tensor.cuda_address, array.tobytes(), array.nbytes)

    monkeypatch.setattr(_providers, "provider_gpus", lambda: [("cuda", 0)])
    monkeypatch.setattr(_providers, "refusal_of", lambda *_: "")
    monkeypatch.setattr(_core, "synchronize_cuda", lambda _: None)
    for function in to_device, to_host, overwrite:
        monkeypatch.setattr(_core, function.__name__, function)


@pytest.fixture
def real_gpu():
    if _providers.CUDA not in ours.get_available_providers():
        pytest.skip("there is no CUDA device")


@pytest.mark.parametrize("gpu", ["pretended_gpu", "real_gpu"])
def test_binding_by_a_gpus_addresses(gpu, request):
    request.getfixturevalue(gpu)
    x = ours.OrtValue.ortvalue_from_numpy(X, "cuda")
    y = ours.OrtValue.ortvalue_from_shape_and_type(X.shape, np.float32, "cuda")
    session = ours.InferenceSession(TWO_OUTPUTS)
    binding = session.io_binding()
    binding.bind_input("x", "cuda", 0, np.float32, X.shape, x.data_ptr())
    binding.bind_ortvalue_output("negated", ours.OrtValue.from_dlpack(y))
    for values in X, X + 1:
        x.update_inplace(values)
        binding.synchronize_inputs()
        session.run_with_iobinding(binding)
        np.testing.assert_array_equal(y.numpy(), -values)
