import numpy as np
import pytest

from .cases import parse, rand


@pytest.mark.parametrize("op", ["NegativeLogLikelihoodLoss", "SoftmaxCrossEntropyLoss"])
@pytest.mark.parametrize("reduction", ["none", "mean"])
def test_losses_serve_every_size(check, op, reduction):
    model = parse(f"""(float[n, c, d] x, int64[n, d] labels, float[c] w) => (y) {{
        y = {op} <reduction = "{reduction}", ignore_index = -100> (x, labels, w)
    }}""")
    feeds = []
    for n, c, d in [(3, 4, 2), (1, 2, 5)]:
        labels = np.arange(n * d).reshape(n, d) % c
        labels[0, 0] = -100
        feeds.append({"x": rand(n, c, d), "labels": labels, "w": np.abs(rand(c))})
    check.every_size(model, feeds)


def test_labels_must_fit(check):
    labels = np.zeros(3, np.int32)
    check.refuses("labels has shape .3.", "SoftmaxCrossEntropyLoss", rand(2, 4), labels)


@pytest.mark.parametrize("op", ["NegativeLogLikelihoodLoss", "SoftmaxCrossEntropyLoss"])
@pytest.mark.parametrize("label", [-1, 4])
def test_a_label_out_of_range(check, op, label):
    labels = np.int64([-100, label])
    check.refuses("label is out of range", op, rand(2, 4), labels, ignore_index=-100)
