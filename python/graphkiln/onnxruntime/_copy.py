"""`optimized_model_filepath` gets the model as it is: no other engine reads graphkiln's form."""

from pathlib import Path

from graphkiln.onnxruntime import _errors as errors
from graphkiln.onnxruntime._description import Description
from graphkiln.onnxruntime._options import SessionOptions


def write_copy(source: str | bytes, description: Description, options: SessionOptions) -> None:
    path = Path(options.optimized_model_filepath)
    is_beside = isinstance(source, str) and path.parent.resolve() == Path(source).parent.resolve()
    if path.suffix == ".ort":
        raise errors.NotImplemented("graphkiln cannot write ONNX Runtime's own format; use .onnx")
    if description.initializers.intersection(options._initializers):
        raise errors.NotImplemented("graphkiln cannot write a model with the options' initializers")
    if description.has_external_data and not is_beside:
        raise errors.NotImplemented(
            "this model has external data, so optimized_model_filepath must be in its folder"
        )
    try:
        if isinstance(source, bytes):
            path.write_bytes(source)
        elif not (path.exists() and path.samefile(source)):
            path.write_bytes(Path(source).read_bytes())
    except OSError as error:
        raise errors.Fail(f"cannot write optimized_model_filepath: {error}") from None
