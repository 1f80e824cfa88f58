"""Boosted trees as onnxmltools exports them, against XGBoost itself."""

from importlib import import_module

import numpy as np
import pytest

from .cases import rand

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore")]


@pytest.mark.parametrize("classes", [2, 4])
@pytest.mark.parametrize("has_nans", [False, True])
def test_classifiers(check, classes, has_nans):
    x = rand(400, 6)
    y = np.digitize(x[:, 0] + x[:, 1] * x[:, 2], [0.4, -0.5, -1][: classes - 1])
    if has_nans:
        x = np.where(rand(400, 6, seed=1) > 0.8, np.float32("nan"), x)
    booster = import_module("xgboost").XGBClassifier(n_estimators=20, max_depth=4, n_jobs=1)
    booster.fit(x[:300], y[:300])
    features = import_module("onnxmltools.convert.common.data_types").FloatTensorType([None, 6])
    model = import_module("onnxmltools").convert_xgboost(booster, initial_types=[("x", features)])
    labels, probabilities = check.compile(model).run({"x": x}).values()
    np.testing.assert_allclose(probabilities, booster.predict_proba(x), atol=1e-5, strict=True)
    np.testing.assert_array_equal(labels, booster.predict(x))
