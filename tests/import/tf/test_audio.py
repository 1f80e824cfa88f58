from .cases import rand, tf

ops = tf.raw_ops


def test_spectrogram(check):
    def spectrogram(x):
        return ops.AudioSpectrogram(input=x, window_size=12, stride=5)

    check.every_size(spectrogram, [[None, 2]], [[rand(n, 2)] for n in (40, 12, 11)])


def test_mfcc(check):
    def features(x):
        energy = ops.AudioSpectrogram(input=x, window_size=480, stride=160, magnitude_squared=True)
        return ops.Mfcc(spectrogram=energy, sample_rate=16000, dct_coefficient_count=10)

    check(features, rand(1000, 1), shapes=[[None, 1]])
