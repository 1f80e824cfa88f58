from collections.abc import Iterable, Mapping, Sequence

from graphkiln import _core
from graphkiln._core import Error
from graphkiln._model import Model, _filled


def quantize_int8(
    model: Model,
    samples: Iterable[Mapping[str, object]],
    *,
    estimator: str = "mse",
    percentile: float = 99.99,
    max_error: float | None = None,
    operators: Sequence[str] = ("conv", "matmul"),
) -> Model:
    """Calibrate a model on typical inputs, and return another that computes in 8 bits.

    The result has the same inputs, outputs and options. Its `quantization` gives the errors.

    Args:
        model: What `compile` or `load` returned. It is left as it is.
        samples: Dicts of arrays, as `Model.run` takes them. All are held in memory at once.
        estimator: How the range of a layer's input is chosen: "minmax", "percentile", or "mse"
            for the least squared error.
        percentile: What that estimator keeps, at each end.
        max_error: The most that `quantization.error` may be. The worst layers stay in float.
        operators: The kinds of layer to quantise.

    Raises:
        Error: There is no sample or no layer to quantise, or a sample or an option is bad.
    """
    if not isinstance(model, Model):
        raise Error(f"quantize_int8 takes what compile returns, not {type(model).__name__}")
    options = _filled(
        _core.QuantizeOptions(),
        estimator=estimator,
        percentile=percentile,
        max_error=max_error,
        operators=operators,
    )
    if not isinstance(samples, Iterable) or isinstance(samples, (Mapping, str, bytes)):
        raise Error(
            f"{model._label}: samples must be a list of dicts of arrays, "
            f"not {type(samples).__name__}"
        )
    copies = _core.Samples()
    for index, sample in enumerate(samples):
        where = f"{model._label}: sample {index}"
        if not isinstance(sample, Mapping):
            raise Error(
                f"{where} must be a dict of arrays by input name, not {type(sample).__name__}"
            )
        try:
            copies.add({**sample})
        except ValueError as error:
            raise Error(f"{where}: {error}") from error.__cause__
    return Model(_core.quantize_int8(model._compiled, copies, options), model._label)
