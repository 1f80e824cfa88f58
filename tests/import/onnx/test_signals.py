import numpy as np
import pytest

from .cases import assert_same, parse, rand, scalar


def parts(z, dtype=np.float32):
    return np.stack([z.real, z.imag], -1).astype(dtype)


def complex_of(x):
    return x[..., 0].astype(np.complex128) + (1j * x[..., 1] if x.shape[-1] == 2 else 0)


def size(value):
    return scalar(value, np.int64)


# By one table, by factors, and by a convolution.
@pytest.mark.parametrize("length", [1, 7, 400, 1031, 1 << 15])
def test_long_transforms(check, length):
    x = rand(2, length, 2) / np.float32(length**0.5)
    want = parts(np.fft.fft(complex_of(x)))
    for declared in (length, "n"):
        model = parse(f"(float[2, {declared}, 2] x) => (y) {{ y = DFT(x) }}")
        assert_same(check.compile(model).run({"x": x}), [want])


def test_powers_of_two_are_specialised_on(check):
    compiled = check.compile(parse("(float[1, n, 2] x) => (y) { y = DFT(x) }"))
    for length, compilations in [
        (100, 1),
        (32, 1),
        (256, 2),
        (512, 3),
        (256, 3),
        (384, 4),
        (999, 4),
    ]:
        x = rand(1, length, 2) / np.float32(length**0.5)
        assert_same(compiled.run({"x": x}), [parts(np.fft.fft(complex_of(x)))])
        assert compiled.compile_count == compilations


def test_a_long_length_may_be_an_input(check):
    x, length = rand(1, 20, 1) / 10, 20011
    check.op("DFT", x, np.array(length), want=parts(np.fft.fft(complex_of(x), length)))


@pytest.mark.parametrize("length", [5, 12])
def test_kinds_of_transform(check, length):
    real, both = rand(8, 3, 1), rand(8, 3, 2)
    rest = size(length), size(0)
    want = parts(np.fft.rfft(real[..., 0], length, 0))
    check.op("DFT", real, *rest, onesided=1, want=want)
    check.op("DFT", both, *rest, inverse=1, want=parts(np.fft.ifft(complex_of(both), length, 0)))
    want = np.fft.irfft(complex_of(both), length, 0)[..., None].astype(np.float32)
    check.op("DFT", both, *rest, inverse=1, onesided=1, want=want)


@pytest.mark.parametrize(("opset", "axis"), [(17, 1), (20, 2)])
def test_default_axis(check, opset, axis):
    x = rand(2, 3, 4, 2, dtype=np.float64)
    check.op("DFT", x, opset=opset, want=parts(np.fft.fft(complex_of(x), axis=axis), np.float64))


def test_spectrogram_serves_every_size(check):
    compiled = check.compile(
        parse("""(float[b, n, 1] x) => (y) <int64 step = {160}, int64 length = {400}> {
            window = HannWindow(length)
            y = STFT(x, step, window)
        }""")
    )
    for batch, samples in [(1, 400), (2, 1000), (3, 560)]:
        x = rand(batch, samples, 1) / 10
        frames = np.lib.stride_tricks.sliding_window_view(x[..., 0], 400, 1)[:, ::160]
        assert_same(compiled.run({"x": x}), [parts(np.fft.rfft(frames * np.hanning(401)[:-1]))])
    assert compiled.compile_count == 1


def test_windows_and_mel_bands_serve_every_size(check):
    model = parse("""(int64 n, int64 bands) => (a, b, c, mel)
        <int64 rate = {16000}, float low = {20}, float high = {7600}> {
        a = HannWindow <periodic = 0> (n)
        b = HammingWindow(n)
        c = BlackmanWindow <output_datatype = 11> (n)
        mel = MelWeightMatrix(bands, n, rate, low, high)
    }""")
    sizes = [(16, 8), (400, 80), (9, 1)]
    check.every_size(model, [{"n": np.array(n), "bands": np.array(m)} for n, m in sizes])


def test_bad_signals(check):
    check.refuses("last axis has size 3", "DFT", rand(1, 4, 3))
    check.refuses("has no transform", "DFT", rand(1, 4, 2), None, size(-1))
    check.refuses("cannot have length 0", "DFT", rand(1, 4, 2), size(0))
    check.refuses("frame of 8 is longer", "STFT", rand(1, 4, 1), size(1), rand(8))
    check.refuses("cannot be 0 apart", "STFT", rand(1, 4, 1), size(0), rand(2))
