"""Programs from and to files."""

import io
import os
import tempfile
import zipfile
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path

import graphkiln
from graphkiln import Error
from graphkiln.migraphx._program import TO_NHWC, program, reordered
from graphkiln.migraphx._shape import dynamic_dimension, size_for

FileName = str | os.PathLike[str]
Sizes = Mapping[str, Sequence[int]]
Ranges = Mapping[str, Sequence[dynamic_dimension]]

# A saved model cannot say that its user's images are NCHW, so then it is zipped under this name.
_NHWC_ENTRY = "nhwc.kiln"


def parse_onnx(
    filename: FileName | bytes,
    default_dim_value: int = 0,
    default_dyn_dim_value: dynamic_dimension | None = None,
    dim_params: Mapping[str, dynamic_dimension] | None = None,
    map_input_dims: Sizes | None = None,
    map_dyn_input_dims: Ranges | None = None,
    skip_unknown_operators: bool = False,
    print_program_on_error: bool = False,
    max_loop_iterations: int = 10,
    limit_max_iterations: int = 65535,
) -> program:
    """A size that varies in the file is 1, unless one of the next five arguments says otherwise.

    The last four have no effect: an unknown operator is an error, and loops need no limit.
    """
    if default_dim_value and default_dyn_dim_value:
        raise Error("give default_dim_value or default_dyn_dim_value, not both")
    if map_input_dims and map_dyn_input_dims:
        raise Error("give map_input_dims or map_dyn_input_dims, not both")
    if not all(isinstance(each, dynamic_dimension) for each in (dim_params or {}).values()):
        raise Error(
            "dim_params, the fourth argument, takes a dynamic_dimension for each name of a size; "
            "give the sizes of inputs as map_input_dims="
        )
    default = default_dyn_dim_value or _fixed(default_dim_value or 1)
    given = {name: [_fixed(n) for n in sizes] for name, sizes in (map_input_dims or {}).items()}
    return _parse(filename, default, map_dyn_input_dims or given, dim_params or {})


# graphkiln tells a path from a file's contents by its type.
parse_onnx_buffer = parse_onnx


def parse_tf(
    filename: FileName,
    is_nhwc: bool = True,
    batch_size: int = 1,
    map_input_dims: Sizes | None = None,
    output_names: Sequence[str] = (),
) -> program:
    """With `is_nhwc`, the program takes and gives as NCHW all that has four axes in the graph."""
    given = {
        name: [_fixed(n) for n in (reordered(sizes, TO_NHWC) if is_nhwc else sizes)]
        for name, sizes in (map_input_dims or {}).items()
    }
    return _parse(filename, _fixed(batch_size), given, {}, is_nhwc, list(output_names))


def save(p: program, filename: FileName, format: str = "msgpack") -> None:
    """Write a saved model of graphkiln's, whatever `format` is."""
    if not p._is_nhwc:
        return _model_to_save(p).save(filename)
    with tempfile.TemporaryDirectory(dir=Path(filename).parent) as folder:
        whole = Path(folder, "program.zip")
        whole.write_bytes(save_buffer(p))
        whole.replace(filename)


def save_buffer(p: program) -> bytes:
    """The contents of the file that `save` writes."""
    contents = _model_to_save(p)._compiled.to_bytes()
    if not p._is_nhwc:
        return contents
    zipped = io.BytesIO()
    with zipfile.ZipFile(zipped, "w") as archive:
        archive.writestr(_NHWC_ENTRY, contents)
    return zipped.getvalue()


def load(filename: FileName, format: str = "msgpack") -> program:
    """Read what `save` or `graphkiln.Model.save` wrote. It holds machine code: trust it first."""
    return _load(filename, _unzipped(filename))


def load_buffer(buffer: bytes) -> program:
    """Like `load`, from what `save_buffer` gave."""
    return _load(bytes(buffer), _unzipped(io.BytesIO(buffer)))


def _model_to_save(p: program) -> graphkiln.Model:
    return p._described() if p.is_compiled() else p._build(target="cpu", **p._options)


def _load(source: FileName | bytes, zipped: bytes | None) -> program:
    open_model = partial(graphkiln.load, source if zipped is None else zipped)
    return program(open_model, is_nhwc=zipped is not None, loaded=open_model())


def _unzipped(file: FileName | io.BytesIO) -> bytes | None:
    try:
        with zipfile.ZipFile(file) as archive:
            return archive.read(_NHWC_ENTRY)
    except (OSError, KeyError, zipfile.BadZipFile):
        return None  # If it is no saved model either, graphkiln.load says why.


def _fixed(size: int) -> dynamic_dimension:
    return dynamic_dimension(size, size)


def _parse(
    source: FileName | bytes,
    default: dynamic_dimension,
    given: Ranges,
    by_name: Mapping[str, dynamic_dimension],
    is_nhwc: bool = False,
    outputs: list[str] | None = None,
) -> program:
    open_model = partial(graphkiln.compile, source, outputs=outputs)
    shapes = {
        name: [size_for(each, f"input{i}_dim{axis}") for axis, each in enumerate(ranges)]
        for i, (name, ranges) in enumerate(given.items())
    }
    # The "ref" target generates no code, so it is the quick way to learn a model's inputs.
    inputs = open_model(target="ref", input_shapes=shapes).inputs
    numbers: dict[str, int] = {}  # Sizes of one name stay equal.
    for port in inputs:
        if port.name not in shapes and port.shape is not None:
            shapes[port.name] = [
                size_for(
                    by_name.get(size, default), f"size{numbers.setdefault(size, len(numbers))}"
                )
                if isinstance(size, str)
                else size
                for size in port.shape
            ]
    return program(partial(open_model, input_shapes=shapes), is_nhwc)
