import numpy as np
import pytest

import graphkiln

from .cases import assert_same, build, rand, tf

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


def test_a_graph_that_decodes_a_file_says_where_to_cut_it():
    def features():
        wav = ops.DecodeWav(contents=tf.compat.v1.placeholder(tf.string, []), name="wav")
        energy = ops.AudioSpectrogram(input=wav.audio, window_size=480, stride=160)
        return ops.Mfcc(spectrogram=energy, sample_rate=wav.sample_rate)

    graph = build(features, [], [])
    with pytest.raises(graphkiln.Error, match=r'name "wav" .* and "wav:1"'):
        graphkiln.compile(graph.serialize())

    samples, rate = rand(800, 1), np.array(22050, np.int32)
    model = graphkiln.compile(graph.serialize(), inputs=["wav", "wav:1"])
    wanted = graph.session.run(["y0:0"], {"wav:0": samples, "wav:1": rate})
    assert_same(model.run({"wav": samples, "wav:1": rate}), wanted)
