"""Trained estimators, as skl2onnx exports them."""

from importlib import import_module

import numpy as np
import pytest

from .cases import rand, run_onnxruntime

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore")]

X = rand(240, 6)
SIGNAL = X[:, 0] + X[:, 1] * X[:, 2] + 0.3 * rand(240)
FEW = {"n_estimators": 5}

CLASSIFIERS = [
    ("discriminant_analysis.LinearDiscriminantAnalysis", {}),
    ("ensemble.AdaBoostClassifier", FEW),
    ("ensemble.BaggingClassifier", FEW),
    ("ensemble.GradientBoostingClassifier", FEW),
    ("ensemble.RandomForestClassifier", {"n_estimators": 20}),
    ("calibration.CalibratedClassifierCV", {"cv": 2}),
    ("linear_model.LogisticRegression", {}),
    ("linear_model.RidgeClassifier", {}),
    ("linear_model.SGDClassifier", {"loss": "modified_huber"}),
    ("naive_bayes.BernoulliNB", {}),
    ("naive_bayes.GaussianNB", {}),
    ("neighbors.KNeighborsClassifier", {"weights": "distance"}),
    ("neural_network.MLPClassifier", {"max_iter": 20}),
    ("svm.LinearSVC", {}),
    ("svm.NuSVC", {"kernel": "poly", "nu": 0.3}),
    ("svm.SVC", {"probability": True}),
]
OTHERS = [
    ("cluster.KMeans", {"n_clusters": 3}),
    ("decomposition.PCA", {"whiten": True}),
    ("ensemble.ExtraTreesRegressor", FEW),
    ("ensemble.IsolationForest", FEW),
    ("impute.SimpleImputer", {}),
    ("linear_model.Ridge", {}),
    ("mixture.GaussianMixture", {"n_components": 2}),
    ("neighbors.KNeighborsRegressor", {}),
    ("preprocessing.Normalizer", {}),
    ("preprocessing.PolynomialFeatures", {}),
    ("preprocessing.StandardScaler", {}),
    ("svm.OneClassSVM", {}),
    ("svm.SVR", {}),
]


def compare(check, name, settings, y):
    module, kind = name.split(".")
    estimator = getattr(import_module(f"sklearn.{module}"), kind)(**settings)
    if "random_state" in estimator.get_params():
        estimator.set_params(random_state=0)
    estimator.fit(X[:200], y[:200])
    opsets = {"": 18, "ai.onnx.ml": 3}
    model = import_module("skl2onnx").to_onnx(estimator, X[:1], target_opset=opsets)
    feed = {"X": X[200:]}
    results = check.compile(model).run(feed).values()
    for got, want in zip(results, run_onnxruntime(model, feed), strict=True):
        if isinstance(want, list):  # of ZipMap
            assert list(got) == [pytest.approx(row, abs=1e-4) for row in want]
        elif want.dtype.kind == "f":
            np.testing.assert_allclose(got, want, rtol=1e-4, atol=1e-4, strict=True)
        else:
            np.testing.assert_array_equal(got, want)


@pytest.mark.parametrize(
    ("bounds", "labels"), [([0], [1, 4]), ([-0.5, 0.5], ["low", "mid", "top"])]
)
@pytest.mark.parametrize(("name", "settings"), CLASSIFIERS)
def test_classifiers(check, name, settings, bounds, labels):
    compare(check, name, settings, np.array(labels)[np.digitize(SIGNAL, bounds)])


@pytest.mark.parametrize(("name", "settings"), OTHERS)
def test_regressors_and_transformers(check, name, settings):
    compare(check, name, settings, SIGNAL)
