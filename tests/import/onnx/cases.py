"""Small ONNX models, and their comparison with an oracle."""

from dataclasses import dataclass

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import helper, numpy_helper

import graphkiln

IR_VERSION = 10
OPSET = 21


@dataclass
class Const:
    """An operand that is stored in the model, and not fed to it."""

    array: np.ndarray


def ints(*values):
    return Const(np.array(values, np.int64))


def floats(*values):
    return Const(np.array(values, np.float32))


def scalar(value, dtype=np.float32):
    return Const(np.array(value, dtype))


def rand(*shape, dtype=np.float32, seed=0):
    """Numbers of both signs, or small ones from 0 if the type has no sign."""
    values = np.random.default_rng([seed, *shape]).standard_normal(shape)
    kind = np.dtype(dtype).kind
    if kind == "b":
        return np.asarray(values > 0)
    scaled = {"f": values, "i": values * 10, "u": np.abs(values) * 10}[kind]
    return np.asarray(scaled).astype(dtype)


def declare(name, dtype, shape):
    return helper.make_tensor_value_info(
        name, helper.np_dtype_to_tensor_dtype(np.dtype(dtype)), shape
    )


def make_model(nodes, inputs, outputs, initializers=(), opset=OPSET, **graph_fields):
    outputs = [helper.make_empty_tensor_value_info(name) for name in outputs]
    graph = helper.make_graph(nodes, "test", inputs, outputs, initializers, **graph_fields)
    opsets = [helper.make_opsetid("", opset), helper.make_opsetid("com.microsoft", 1)]
    if any(node.domain == "ai.onnx.ml" for node in nodes):
        is_new = any(node.op_type == "TreeEnsemble" for node in nodes)
        opsets.append(helper.make_opsetid("ai.onnx.ml", 5 if is_new else 4))
    return helper.make_model(graph, ir_version=IR_VERSION, opset_imports=opsets)


def parse(text, opset=OPSET):
    """A model from the text of its graph."""
    header = f'<ir_version: {IR_VERSION}, opset_import: ["" : {opset}, "com.microsoft" : 1]>'
    return onnx.parser.parse_model(f"{header} test {text}")


def one_node(op, operands, *, symbolic, opset=OPSET, outputs=1, **attributes):
    """A model and its feed. Integer vectors keep their length, since it may be a rank."""
    names = ["" if x is None else f"x{i}" for i, x in enumerate(operands)]
    inputs, initializers, feed = [], [], {}
    for name, x in zip(names, operands, strict=True):
        if isinstance(x, Const):
            initializers.append(numpy_helper.from_array(x.array, name))
        elif x is not None:
            is_list = x.ndim == 1 and x.dtype == np.int64
            named = [f"{name}_{axis}" for axis in range(x.ndim)]
            inputs.append(declare(name, x.dtype, named if symbolic and not is_list else x.shape))
            feed[name] = x
    results = [f"y{i}" for i in range(outputs)]
    node = helper.make_node(op, names, results, name="it", **attributes)
    return make_model([node], inputs, results, initializers, opset), feed


def run_onnxruntime(model, feed):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    options.log_severity_level = 3
    return onnxruntime.InferenceSession(model.SerializeToString(), options).run(None, feed)


def assert_same(results, wanted):
    assert len(results) == len(wanted)
    for got, want in zip(results.values(), map(np.asarray, wanted), strict=True):
        if want.dtype.kind == "f":
            tolerance = 2e-3 if want.dtype == np.float16 else 1e-5
            np.testing.assert_allclose(got, want, rtol=tolerance, atol=tolerance, strict=True)
        else:
            np.testing.assert_array_equal(got, want, strict=True)


@dataclass
class Checker:
    """Runs models on one target. Single operators run with fixed sizes, then with symbolic ones."""

    target: str

    def compile(self, model, **options):
        return graphkiln.compile(model.SerializeToString(), target=self.target, **options)

    def op(self, op, *operands, want=None, **attributes):
        """Compares with `want`, an array or a list of them, or else with ONNX Runtime."""
        wanted = [want] if isinstance(want, np.ndarray | np.generic) else want
        for symbolic in (False, True):
            model, feed = one_node(op, operands, symbolic=symbolic, **attributes)
            wanted = wanted or run_onnxruntime(model, feed)
            assert_same(self.compile(model).run(feed), wanted)

    def refuses(self, message, op, *operands, **attributes):
        """Expects an error that names the node, and then matches the pattern `message`."""
        for symbolic in (False, True):
            model, feed = one_node(op, operands, symbolic=symbolic, **attributes)
            with pytest.raises(
                graphkiln.Error, match=rf'node "it" \([\w.]*{op}, opset \d+\): .*{message}'
            ):
                self.compile(model).run(feed)

    def every_size(self, model, feeds):
        """Compares each run with ONNX Runtime, and expects one compilation to serve them all."""
        compiled = self.compile(model)
        for feed in feeds:
            assert_same(compiled.run(feed), run_onnxruntime(model, feed))
        assert compiled.compile_count == 1
