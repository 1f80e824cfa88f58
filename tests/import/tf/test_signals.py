"""Fourier transforms and complex numbers, between real inputs and outputs."""

import numpy as np
import pytest

import graphkiln

from .cases import Checker, assert_same, build, rand, tf

signal = tf.signal


def parts(results):
    return [
        [tf.math.real(z), tf.math.imag(z)] if z.dtype.is_complex else z
        for z in tf.nest.flatten(results)
    ]


def on_complex(function):
    """`function` of two complex tensors, as one of four real ones."""
    return lambda a, b, c, d: parts(function(tf.complex(a, b), tf.complex(c, d)))


def four(*shape, dtype=np.float32):
    return [rand(*shape, dtype=dtype, seed=seed) for seed in range(4)]


def test_a_spectrogram_and_its_inverse(check):
    def function(x):
        spectrum = signal.stft(x, 12, 4, fft_length=16)
        masked = spectrum * tf.cast(tf.sigmoid(tf.abs(spectrum)), tf.complex64)
        window = signal.inverse_stft_window_fn(4)
        return tf.abs(spectrum), signal.inverse_stft(masked, 12, 4, 16, window)

    check.every_size(function, [[None, None]], [[rand(2, 40)], [rand(3, 29)]])


def test_cosine_transforms():
    def function(x):
        cosines = [signal.dct(x, kind) for kind in (1, 2, 3, 4)]
        return cosines, signal.idct(x, norm="ortho"), signal.mfccs_from_log_mel_spectrograms(x)

    Checker("ref")(function, rand(2, 6))


@pytest.mark.parametrize("lengths", [[6], [9], [3, 4], [5, 7], [2, 3, 5]])
def test_real_transforms_that_crop_or_pad(lengths):
    suffix = ["", "2d", "3d"][len(lengths) - 1]

    def function(x, y):
        inverse = getattr(signal, f"irfft{suffix}")(tf.complex(x, y), lengths)
        return parts(getattr(signal, f"rfft{suffix}")(x, lengths)), inverse

    Checker("ref")(function, rand(2, 4, 7), rand(2, 4, 7, seed=1))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_complex_transforms(dtype):
    def function(z, w):
        forward = signal.fft(z), signal.fftshift(signal.fft2d(z), [1, 2]), signal.fft3d(z)
        return forward, signal.ifft(w), signal.ifft2d(w), signal.ifft3d(w)

    Checker("ref")(on_complex(function), *four(2, 3, 4, dtype=dtype))


def test_the_phase_of_a_real_bin_is_never_minus_pi(check):
    check(lambda x: tf.math.angle(signal.rfft(x, [8])), rand(20, 8), shapes=[[None, 8]])


def test_arithmetic(check):
    def function(z, w):
        binary = [z + w, z - w, z * w, z / w, z**w, tf.math.divide_no_nan(z, w * 0)]
        unary = [tf.exp, tf.math.log, tf.sqrt, tf.square, tf.math.reciprocal, tf.sign, tf.negative]
        others = [tf.math.conj, tf.abs, tf.math.angle, tf.ones_like, tf.zeros_like]
        casts = [tf.cast(z, dtype) for dtype in (tf.complex128, tf.float64, tf.int32)]
        binary += [tf.equal(z, tf.math.conj(z)), tf.not_equal(z, z)]
        return binary, [f(z) for f in unary + others], casts, tf.cast(z - tf.math.conj(z), tf.bool)

    check(on_complex(function), *four(2, 3), shapes=[[None, 3]] * 4)


@pytest.mark.parametrize("scale", [0, 1e-30, 1e30])
def test_squares_do_not_leave_the_range(check, scale):
    x = np.float32([3 * scale])
    model = check.compile(build(lambda x: tf.abs(tf.complex(x, x)), [x], [[1]]), 1)
    np.testing.assert_allclose(model.run({"x0": x})["y0"], np.hypot(x, x), rtol=1e-6)


def test_products_and_movement():
    def function(z, w):
        products = tf.matmul(z, w, adjoint_b=True), z[0] @ w[1], tf.einsum("bij,bjk->ik", z, w)
        joined = tf.concat([z, w], 1), tf.stack([z, w]), tf.unstack(z, 2), tf.split(z, 3, 2)
        moved = tf.linalg.adjoint(z), tf.pad(z, [[0, 0], [1, 2], [0, 1]]), z[:, ::-1, None, 1]
        chosen = tf.gather(z, [2, 0], axis=1), tf.where(tf.abs(z) > 1, z, w), tf.shape(z)
        return products, joined, moved, chosen, tf.reduce_mean(z, 1), tf.reshape(z, [-1])

    Checker("ref")(on_complex(function), *four(2, 3, 3))


@pytest.mark.parametrize("dtype", [tf.complex64, tf.complex128])
def test_constants(dtype):
    def function(x):
        listed = [tf.constant(value, dtype, [3]) for value in (0, 1 + 2j, [1j, 2 - 3j, 4])]
        return parts([tf.cast(x, dtype) * z for z in listed])

    Checker("ref")(function, rand(3))


def test_a_variable(tmp_path):
    module, x, weights = tf.Module(), rand(3), np.complex64([1j, 2 - 3j, 4])
    module.weights = tf.Variable(weights)
    serve = lambda x: tf.math.imag(tf.cast(x, tf.complex64) * module.weights)  # noqa: E731
    tf.saved_model.save(module, tmp_path, tf.function(serve, [tf.TensorSpec([3])], autograph=False))
    assert_same(graphkiln.compile(tmp_path, "ref").run({"x": x}), [x * weights.imag])


def test_loops_and_branches(check):
    def function(z, w):
        step = lambda i, z: (i + 1, z * w / 2)  # noqa: E731
        last = tf.while_loop(lambda i, _: i < 3, step, (0, z))[1]
        return tf.cond(tf.abs(z)[0] > 0, lambda: last, lambda: w)

    check(on_complex(function), *four(3), shapes=[[None]] * 4)


@pytest.mark.parametrize("function", [tf.identity, lambda z: tf.abs(tf.tanh(z))])
def test_what_takes_no_complex_numbers(function):
    Checker("ref").refuses("complex numbers", lambda x: function(tf.complex(x, x)), rand(3))
