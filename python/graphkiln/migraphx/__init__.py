"""MIGraphX's interface for inference, over graphkiln.

import graphkiln.migraphx as migraphx
program = migraphx.parse_onnx("model.onnx")
program.compile(migraphx.get_target("cpu"))
outputs = program.run({"images": array})
"""

from graphkiln.migraphx._argument import argument, create_argument, fill_argument, generate_argument
from graphkiln.migraphx._files import (
    load,
    load_buffer,
    parse_onnx,
    parse_onnx_buffer,
    parse_tf,
    save,
    save_buffer,
)
from graphkiln.migraphx._gpu import allocate_gpu, argument_from_pointer, from_gpu, gpu_sync, to_gpu
from graphkiln.migraphx._module import instruction_ref, module, op
from graphkiln.migraphx._program import (
    get_target,
    program,
    quantize_bf16,
    quantize_fp16,
    quantize_int8,
    target,
)
from graphkiln.migraphx._shape import shape

__all__ = [
    "allocate_gpu",
    "argument",
    "argument_from_pointer",
    "create_argument",
    "fill_argument",
    "from_gpu",
    "generate_argument",
    "get_target",
    "gpu_sync",
    "instruction_ref",
    "load",
    "load_buffer",
    "module",
    "op",
    "parse_onnx",
    "parse_onnx_buffer",
    "parse_tf",
    "program",
    "quantize_bf16",
    "quantize_fp16",
    "quantize_int8",
    "save",
    "save_buffer",
    "shape",
    "target",
    "to_gpu",
]
