"""A graph with its inputs and options, in a form that is easy to cut down."""

from dataclasses import dataclass, field, replace

import numpy as np
import onnx
import onnxruntime
from onnx import helper, numpy_helper


@dataclass(frozen=True)
class Node:
    op: str
    inputs: tuple  # of names; an absent operand has an empty one
    output: str
    attributes: dict = field(default_factory=dict)

    def proto(self):
        domain = "com.microsoft" if self.op == "MatMulNBits" else ""
        return helper.make_node(
            self.op, self.inputs, [self.output], domain=domain, **self.attributes
        )


@dataclass(frozen=True)
class Case:
    nodes: list
    outputs: list
    constants: dict
    runs: list  # for each, the value of every input and every node, according to ONNX Runtime
    options: dict = field(default_factory=dict)

    def operands(self):
        return dict.fromkeys(name for node in self.nodes for name in node.inputs if name)

    def inputs(self):
        known = {node.output for node in self.nodes} | self.constants.keys()
        return [name for name in self.operands() if name not in known]

    def feeds(self):
        names = self.inputs()
        return [{name: run[name] for name in names} for run in self.runs]

    def pruned(self):
        """Without the nodes that no output needs."""
        needed, nodes = set(self.outputs), []
        for node in reversed(self.nodes):
            if node.output in needed:
                needed.update(node.inputs)
                nodes.append(node)
        return replace(self, nodes=nodes[::-1])

    def declare(self, name):
        """An axis whose size differs between runs is symbolic, and is named for its sizes."""
        arrays = [run[name] for run in self.runs]
        shape = [
            sizes[0] if len(set(sizes)) == 1 else "n" + "_".join(map(str, sizes))
            for sizes in zip(*(array.shape for array in arrays), strict=True)
        ]
        dtype = helper.np_dtype_to_tensor_dtype(arrays[0].dtype)
        return helper.make_tensor_value_info(name, dtype, shape)

    def model(self):
        stored = [name for name in self.operands() if name in self.constants]
        graph = helper.make_graph(
            [node.proto() for node in self.nodes],
            "random",
            [self.declare(name) for name in self.inputs()],
            [helper.make_empty_tensor_value_info(name) for name in self.outputs],
            [numpy_helper.from_array(self.constants[name], name) for name in stored],
        )
        opsets = [helper.make_opsetid("", 22), helper.make_opsetid("com.microsoft", 1)]
        return helper.make_model(graph, ir_version=10, opset_imports=opsets)

    def run_onnxruntime(self):
        options = onnxruntime.SessionOptions()
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        options.intra_op_num_threads = 1
        options.log_severity_level = 4
        # Without VNNI, its 8-bit products otherwise saturate.
        options.add_session_config_entry("session.x64quantprecision", "1")
        session = onnxruntime.InferenceSession(self.model().SerializeToString(), options)
        return [session.run(None, feed) for feed in self.feeds()]

    def describe(self):
        lines = [f"options {self.options}"]
        for name in self.inputs():
            shapes = [run[name].shape for run in self.runs]
            lines.append(f"{name} = input {self.runs[0][name].dtype} {shapes}")
        for node in self.nodes:
            operands = [self.spell(name) for name in node.inputs]
            operands += [f"{key}={value}" for key, value in node.attributes.items()]
            lines.append(f"{node.output} = {node.op}({', '.join(operands)})")
        return "\n".join([*lines, f"return {', '.join(self.outputs)}"])

    def spell(self, name):
        if (array := self.constants.get(name)) is None:
            return name
        return str(array.tolist()) if 0 < array.size <= 8 else f"{array.dtype}{list(array.shape)}"

    def write(self, folder):
        folder.mkdir(parents=True, exist_ok=True)
        onnx.save(self.model(), folder / "model.onnx")
        for index, feed in enumerate(self.feeds()):
            np.savez(folder / f"run{index}.npz", **feed)
