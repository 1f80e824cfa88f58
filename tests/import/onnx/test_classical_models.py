"""The linear models, support vector machines and numeric preprocessing of ai.onnx.ml."""

import numpy as np
import pytest

from .cases import Const, ints, rand

ML = {"domain": "ai.onnx.ml"}
X = rand(20, 4)
KERNELS = ["LINEAR", "POLY", "RBF", "SIGMOID"]


def reals(count, seed=1):
    return rand(count, seed=seed).tolist()


@pytest.mark.parametrize("transform", ["NONE", "LOGISTIC", "SOFTMAX"])
@pytest.mark.parametrize(("rows", "labels"), [(1, [5, 7]), (2, [5, 7]), (3, [9, 5, 7])])
def test_linear_classifier(check, rows, labels, transform):
    weights = {"coefficients": reals(4 * rows), "intercepts": reals(rows)}
    settings = {"classlabels_ints": labels, "post_transform": transform, **ML}
    check.op("LinearClassifier", X, outputs=2, **weights, **settings)


@pytest.mark.parametrize("rows", [1, 2])
def test_linear_classifier_without_intercepts(check, rows):
    weights = rand(rows, 4)
    s = X @ weights.T
    scores = s if rows == 2 else np.hstack([1 - s, s])
    labels = s.argmax(1) if rows == 2 else np.int64(s[:, 0] > 0)
    settings = {"coefficients": weights.ravel().tolist(), "classlabels_ints": [0, 1], **ML}
    check.op("LinearClassifier", X, outputs=2, want=[labels, scores], **settings)


def test_linear_regressor(check):
    check.op("LinearRegressor", X, coefficients=reals(4), **ML)
    check.op("LinearRegressor", X[0], coefficients=reals(8), intercepts=reals(2), targets=2, **ML)
    check.refuses("4 features, but must have 5", "LinearRegressor", X, coefficients=reals(5), **ML)
    check.refuses("do not make 0 rows", "LinearRegressor", X, coefficients=[1.0], targets=0, **ML)


def machine(vectors, kernel="RBF"):
    parameters = {"kernel_type": kernel, "kernel_params": [0.3, 0.5, 3.0]}
    return {"support_vectors": reals(4 * vectors), **parameters, **ML}


def classifier(counts, kernel="RBF"):
    classes = len(counts)
    return machine(sum(counts), kernel) | {
        "vectors_per_class": counts,
        "coefficients": reals(sum(counts) * (classes - 1), seed=2),
        "rho": [0.1 * x for x in reals(classes * (classes - 1) // 2)],
        "classlabels_ints": list(range(10, 10 + classes)),
        "outputs": 2,
    }


@pytest.mark.parametrize("kernel", KERNELS)
def test_svm_kernels(check, kernel):
    weights = {"n_supports": 6, "coefficients": reals(6), "rho": [0.2]}
    check.op("SVMRegressor", X, **weights, **machine(6, kernel))


def test_svm_without_vectors_and_of_one_class(check):
    check.op("SVMRegressor", X, coefficients=reals(4), rho=[0.2], one_class=1, **machine(1))
    settings = {"rho": [0.2], "classlabels_ints": [4, 5, 6], "kernel_params": [0.0] * 3, **ML}
    check.op("SVMClassifier", X, outputs=2, coefficients=reals(12), **settings)


@pytest.mark.parametrize("counts", [[3, 2], [2, 3, 1, 4]])
@pytest.mark.parametrize("has_probabilities", [False, True])
def test_svm_classifier(check, counts, has_probabilities):
    settings = classifier(counts)
    if has_probabilities:
        pairs = len(settings["rho"])
        settings |= {"prob_a": [-3.0] * pairs, "prob_b": reals(pairs)}
    check.op("SVMClassifier", X, **settings)


@pytest.mark.parametrize("labels", [["no", "yes"], ["thé", "", "café"]])
def test_labels_of_text(check, labels):
    count = len(labels)
    settings = {"classlabels_strings": labels, "outputs": 2, **ML}
    check.op(
        "LinearClassifier", X, coefficients=reals(4 * count), intercepts=reals(count), **settings
    )
    check.op("SVMClassifier", X, **classifier([2] * count) | {"classlabels_ints": None} | settings)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        ({"vectors_per_class": [5]}, "vectors of 1 classes, but 2 labels"),
        ({"vectors_per_class": [3, 3]}, "add up to 6"),
        ({"vectors_per_class": [6, -1]}, "-1"),
        ({"rho": [1.0, 2.0]}, '"rho" has 2 values'),
        ({"prob_a": [1.0]}, '"prob_b" is missing'),
        ({"support_vectors": reals(7)}, "do not make 5 rows"),
    ],
)
def test_damaged_svm(check, damage, message):
    check.refuses(message, "SVMClassifier", X, **classifier([3, 2]) | damage)


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int64])
def test_scaler(check, dtype):
    x = rand(3, 4, dtype=dtype)
    check.op("Scaler", x, offset=reals(4), scale=reals(4, seed=2), **ML)
    check.op("Scaler", x[0], offset=[1.0], scale=[2.0], **ML)
    check.refuses('4 features, but "scale" has 3', "Scaler", x, scale=reals(3), **ML)


@pytest.mark.parametrize("norm", ["MAX", "L1", "L2"])
def test_normalizer(check, norm):
    check.op("Normalizer", np.vstack([X, 0 * X[:1], -abs(X[:1])]), norm=norm, **ML)
    check.op("Normalizer", rand(5, dtype=np.int64), norm=norm, **ML)


def test_binarizer(check):
    check.op("Binarizer", X, threshold=float(X[0, 0]), **ML)
    check.op("Binarizer", np.int64([-1, 0, 1]), threshold=-0.5, want=np.int64([0, 1, 1]), **ML)


def test_imputer(check):
    holes = np.where(X > 0, X, np.nan)
    check.op("Imputer", holes, imputed_value_floats=reals(4), replaced_value_float=np.nan, **ML)
    check.op("Imputer", X.round(), imputed_value_floats=[9.0], replaced_value_float=1.0, **ML)
    big = np.int64([[2**60, 2**60 + 1], [2**60 + 1, 0]])
    check.op("Imputer", big, imputed_value_int64s=[3, 4], replaced_value_int64=2**60 + 1, **ML)


def test_array_feature_extractor(check):
    check.op("ArrayFeatureExtractor", rand(2, 3, 4), ints(3, 0), **ML)
    check.op("ArrayFeatureExtractor", X, Const(np.array(2)), **ML)
    check.op("ArrayFeatureExtractor", ints(5, 7, 9), np.int64([[2, 0], [1, 1]]), **ML)
    words = Const(np.array(["a", "bc", "d"], object))
    check.op("ArrayFeatureExtractor", words, np.int64([2, 1]), **ML)
    check.refuses("out of range", "ArrayFeatureExtractor", X, np.int64([4]), **ML)


def test_feature_vectorizer(check):
    parts = X, rand(20, 1), rand(20, 2, 2)
    check.op("FeatureVectorizer", *parts, inputdimensions=[3, 2, 4], **ML)
    check.op("FeatureVectorizer", np.int64([1, 2, 3]), inputdimensions=[3], **ML)


@pytest.mark.parametrize("metric", ["sqeuclidean", "euclidean"])
def test_distances_between_near_points(check, metric):
    a, b = X + 1000, Const(X[:7] + 1000)
    squares = ((a[:, None] - b.array) ** 2).sum(2)
    want = np.sqrt(squares) if metric == "euclidean" else squares
    check.op("CDist", a, b, metric=metric, want=want, domain="com.microsoft")
