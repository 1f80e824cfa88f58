"""Small ONNX models for the tests of the Python API and the program."""

import numpy as np
import onnx
from onnx import helper, numpy_helper


def tensor(name, shape, dtype=np.float32):
    return helper.make_tensor_value_info(
        name, helper.np_dtype_to_tensor_dtype(np.dtype(dtype)), shape
    )


def model(nodes, inputs, outputs, **weights):
    initializers = [numpy_helper.from_array(array, name) for name, array in weights.items()]
    graph = helper.make_graph(nodes, "test", inputs, outputs, initializers)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 18)]).SerializeToString()


def node(op, inputs, output, **attributes) -> onnx.NodeProto:
    return helper.make_node(op, inputs, [output], name=f"{output}_node", **attributes)


def identity(shape, dtype=np.float32):
    """y = x"""
    ports = [tensor("x", shape, dtype)], [tensor("y", shape, dtype)]
    return model([node("Identity", ["x"], "y")], *ports)


def add_relu(shape_a, shape_b=None):
    """sum = a + b, y = relu(sum)"""
    return model(
        [node("Add", ["a", "b"], "sum"), node("Relu", ["sum"], "y")],
        [tensor("a", shape_a), tensor("b", shape_b or shape_a)],
        [tensor("y", None)],
    )


def sum_over_given_axis():
    """y = x.sum(axis), which cannot be imported before a run tells `axis`."""
    return model(
        [node("ReduceSum", ["x", "axis"], "y", keepdims=0)],
        [tensor("x", [2, 3]), tensor("axis", [1], np.int64)],
        [tensor("y", ["kept"])],
    )


def dense_layer(weights):
    """y = relu(x @ weights)"""
    return model(
        [node("MatMul", ["x", "w"], "product"), node("Relu", ["product"], "y")],
        [tensor("x", ["batch", weights.shape[0]])],
        [tensor("y", ["batch", weights.shape[1]])],
        w=weights,
    )


def count_to_n():
    """y = 1, 2, ... until it is n, which is for ever if n is negative."""
    body = helper.make_graph(
        [
            node("Add", ["count", "one"], "next"),
            node("Equal", ["next", "n"], "done"),
            node("Not", ["done"], "goes_on"),
        ],
        "body",
        [tensor("i", [], np.int64), tensor("c", [], bool), tensor("count", [], np.int64)],
        [tensor("goes_on", [], bool), tensor("next", [], np.int64)],
    )
    return model(
        [node("Loop", ["", "yes", "zero"], "y", body=body)],
        [tensor("n", [], np.int64)],
        [tensor("y", [], np.int64)],
        yes=np.array(True),
        zero=np.array(0),
        one=np.array(1),
    )
