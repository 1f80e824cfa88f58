import numpy as np
import onnxruntime as real

import graphkiln.onnxruntime as ours
from tests import small_models as models
from tests.small_models import node, tensor

X = np.arange(-6, 6, dtype=np.float32).reshape(3, 4)
CPU = "CPUExecutionProvider"
TWO_OUTPUTS = models.model(
    [node("Neg", ["x"], "negated"), node("Relu", ["x"], "positive")],
    [tensor("x", ["n", None])],
    [tensor("negated", ["n", None]), tensor("positive", ["n", None])],
)


def assert_alike(use):
    """`use` takes a library. The real one is the oracle."""
    np.testing.assert_equal(use(ours), use(real))
