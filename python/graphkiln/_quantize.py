import logging
import math
from collections.abc import Iterable, Mapping, Sequence

from graphkiln import _core
from graphkiln._core import Error
from graphkiln._model import Model, _filled

MAX_ERROR = _core.QuantizeOptions().max_error

log = logging.getLogger("graphkiln")


def quantize_int8(
    model: Model,
    samples: Iterable[Mapping[str, object]],
    *,
    estimator: str = "mse",
    percentile: float = 99.99,
    max_error: float | None = MAX_ERROR,
    operators: Sequence[str] = ("conv", "matmul"),
) -> Model:
    """Calibrate a model on typical inputs, and return another that computes in 8 bits.

    The result has the same inputs, outputs and options. Its `quantization` gives the errors. If
    layers stay in float, a warning in the log "graphkiln" says how many, and why. Progress shows
    on stderr if that is a terminal, and Ctrl-C stops the work.

    Args:
        model: What `compile` or `load` returned. It is left as it is.
        samples: Dicts of arrays, as `Model.run` takes them. All are held in memory at once.
        estimator: How the range of a layer's input is chosen: "minmax", "percentile", or "mse"
            for the least squared error.
        percentile: What that estimator keeps, at each end.
        max_error: The most that `quantization.error` may be. The worst layers stay in float.
            With None there is no such budget.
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
        max_error=math.inf if max_error is None else max_error,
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
    compiled = _core.quantize_int8(model._compiled, copies, options)
    int8 = Model(compiled, model._label, model._custom_ops)
    if (report := int8.quantization) and report.note:
        log.warning("%s: %s", model._label, report.note)
    return int8
