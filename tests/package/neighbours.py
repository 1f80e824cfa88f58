"""usage: neighbours.py PACKAGE...

Imports each package in turn and has it compute 2x + 1, then has all of them do so again. They bring
several copies of LLVM and of protobuf, any of which could capture the symbols of another.
"""

import sys

import numpy as np

MODEL = """
<ir_version: 8, opset_import: ["": 18]>
affine (float[n] x) => (float[n] y) {
    two = Constant <value_float = 2.0> ()
    one = Constant <value_float = 1.0> ()
    doubled = Mul(x, two)
    y = Add(doubled, one)
}
"""


def with_graphkiln(x):
    import graphkiln

    # A file, so that onnx is imported only in its turn.
    return graphkiln.compile("affine.onnx").run({"x": x})["y"]


def with_numba(x):
    import numba

    return numba.njit(lambda x: 2 * x + 1)(x)


def with_onnx(x):
    import onnx.reference

    model = onnx.load("affine.onnx")
    onnx.checker.check_model(model, full_check=True)
    return onnx.reference.ReferenceEvaluator(model).run(None, {"x": x})[0]


def with_tensorflow(x):
    import tensorflow as tf

    return tf.function(lambda x: 2 * x + 1, jit_compile=True, autograph=False)(x).numpy()


def with_torch(x):
    import torch

    return torch.addmv(torch.ones(8), 2 * torch.eye(8), torch.from_numpy(x)).numpy()


if __name__ == "__main__":
    for package in sys.argv[1:] * 2:
        y = globals()[f"with_{package}"](np.arange(8, dtype=np.float32))
        print(package, *y.astype(int))
