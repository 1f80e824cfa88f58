"""Small TensorFlow Lite files, and their comparison with LiteRT's reference kernels."""

from dataclasses import dataclass

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter, OpResolverType
from flatbuffers import flexbuffers

import graphkiln

SAME, VALID = 0, 1
RELU, RELU_N1_TO_1, RELU6, TANH = 1, 2, 3, 4


@dataclass
class Quantized:
    """Stored values, or the type of a result, with a scale or with several along an axis."""

    values: object
    scale: object
    zero_point: int = 0
    axis: int = 0


def quants(*shape, dtype=np.int8, scale=0.02, zero_point=0, axis=0, seed=0):
    limits = np.iinfo(dtype)
    low, high = max(limits.min + 1, -32767), min(limits.max, 32767)
    values = np.random.default_rng([seed, *shape]).integers(low, high, shape, dtype)
    return Quantized(values, scale, zero_point, axis)


def i32(*values):
    return np.array(values, np.int32)


def camel(name):
    first, *rest = name.split("_")
    return first + "".join(word.title() for word in rest)


def filled(table, **fields):
    for name, value in fields.items():
        assert hasattr(table, camel(name)), name
        setattr(table, camel(name), value)
    return table


class Graph:
    """A subgraph under construction. Tensors go by their indices."""

    def __init__(self, file):
        self.file, self.number, self.feed = file, len(file.subgraphs), {}
        self.table = filled(schema.SubGraphT(), tensors=[], inputs=[], outputs=[], operators=[])
        file.subgraphs.append(self.table)

    def tensor(self, like, shape=(), data=None, **fields):
        """`like` is a dtype or its name in the schema, or else a Quantized that holds one."""
        index = len(self.table.tensors)
        tensor = filled(schema.TensorT(), name=f"t{index}", shape=list(shape), has_rank=True)
        if isinstance(like, Quantized):
            scales = np.atleast_1d(like.scale).tolist()
            tensor.quantization = filled(
                schema.QuantizationParametersT(),
                scale=scales,
                zero_point=[like.zero_point] * len(scales),
                quantized_dimension=like.axis,
            )
            like = like.values.dtype if isinstance(like.values, np.ndarray) else like.values
        name = like if isinstance(like, str) else np.dtype(like).name
        tensor.type = getattr(schema.TensorType, name.upper())
        if data is not None:
            tensor.buffer = len(self.file.buffers)
            self.file.buffers.append(filled(schema.BufferT(), data=np.frombuffer(data, np.uint8)))
        self.table.tensors.append(filled(tensor, **fields))
        return index

    def like(self, x, **fields):
        array = x.values if isinstance(x, Quantized) else np.asarray(x)
        return self.tensor(x if isinstance(x, Quantized) else array.dtype, array.shape, **fields)

    def constant(self, x):
        return self.like(x, data=np.asarray(x.values if isinstance(x, Quantized) else x).tobytes())

    def input(self, x, **fields):
        self.table.inputs.append(index := self.like(x, **fields))
        self.feed[f"t{index}"] = x.values if isinstance(x, Quantized) else np.asarray(x)
        return index

    def variable(self, like, *shape):
        return self.tensor(like, shape, is_variable=True)

    def op(self, name, /, *inputs, gives=np.float32, options=None, **fields):
        """An input that is no index is a constant, and a list in `gives` makes several results.

        `options` names the table that holds `fields`. For a custom operator they are a FlexBuffer.
        """
        indices = [
            -1 if x is None else x if isinstance(x, int) else self.constant(x) for x in inputs
        ]
        results = [self.tensor(each) for each in (gives if isinstance(gives, list) else [gives])]
        code = getattr(schema.BuiltinOperator, name, schema.BuiltinOperator.CUSTOM)
        op = filled(schema.OperatorT(), inputs=indices, outputs=results)
        op.opcodeIndex = len(self.file.operatorCodes)
        entry = filled(schema.OperatorCodeT(), builtin_code=code)
        entry.version = 2 if name == "BROADCAST_TO" else 1  # It has no first.
        entry.deprecatedBuiltinCode = min(code, 127)
        if code == schema.BuiltinOperator.CUSTOM:
            entry.customCode = name
            op.customOptions = list(options or flexbuffers.Dumps(fields))
        elif options:
            union = "" if hasattr(schema.BuiltinOptions, f"{options}Options") else "2"
            kind = getattr(getattr(schema, f"BuiltinOptions{union}"), f"{options}Options")
            table = filled(getattr(schema, f"{options}OptionsT")(), **fields)
            filled(op, **{f"builtin_options{union}_type": kind, f"builtin_options{union}": table})
        self.file.operatorCodes.append(entry)
        self.table.operators.append(op)
        return results if isinstance(gives, list) else results[0]

    def subgraph(self):
        return Graph(self.file)

    def give(self, *outputs):
        self.table.outputs = [int(index) for index in np.hstack([[], *outputs])]
        return self

    def serialize(self):
        builder = flatbuffers.Builder()
        builder.Finish(self.file.Pack(builder), b"TFL3")
        return bytes(builder.Output())


def new_graph():
    lists = {"subgraphs": [], "operator_codes": [], "buffers": [schema.BufferT()]}
    return Graph(filled(schema.ModelT(), version=3, **lists))


class Oracle:
    """Its variables carry over from one run to the next."""

    def __init__(self, file, kernels=OpResolverType.BUILTIN_REF):
        self.interpreter = Interpreter(model_content=file, experimental_op_resolver_type=kernels)
        self.interpreter.allocate_tensors()

    def run(self, feed):
        lite = self.interpreter
        ports = lite.get_input_details()
        if any(tuple(port["shape"]) != feed[port["name"]].shape for port in ports):
            for port in ports:
                lite.resize_tensor_input(port["index"], feed[port["name"]].shape)
            lite.allocate_tensors()
        for port in ports:
            lite.set_tensor(port["index"], feed[port["name"]])
        lite.invoke()
        return [lite.get_tensor(port["index"]) for port in lite.get_output_details()]


def assert_close(results, expected, tolerance=1e-5, steps=0):
    """Floats within a share of the largest, and integers within so many steps."""
    for got, want in zip(results.values(), expected, strict=True):
        assert (got.dtype, got.shape) == (want.dtype, want.shape)
        limit = tolerance * np.abs(want).max(initial=0) if want.dtype.kind == "f" else steps
        np.testing.assert_allclose(got.astype(float), want.astype(float), rtol=0, atol=limit)


@dataclass
class Checker:
    target: str

    def compile(self, graph, **options):
        file = graph if isinstance(graph, bytes) else graph.serialize()
        return graphkiln.compile(file, target=self.target, **options)

    def __call__(self, graph, *more_feeds, **limits):
        """Compares runs on the graph's own feed and on any others, and gives the model."""
        model = self.compile(graph)
        for feed in (graph.feed, *more_feeds):
            assert_close(model.run(feed), Oracle(graph.serialize()).run(feed), **limits)
        return model

    def op(self, name, x, *operands, tolerance=1e-5, steps=0, **fields):
        """One operator, whose first operand is fed."""
        graph = new_graph()
        graph.give(graph.op(name, graph.input(x), *operands, **fields))
        return self(graph, tolerance=tolerance, steps=steps)
