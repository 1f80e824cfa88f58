"""Pipelines on strings, as skl2onnx exports them."""

import numpy as np
import pytest

from .cases import rand, run_onnxruntime

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore")]

RANDOM = np.random.default_rng(0)
WORDS = ["The", "cat", "sat,", "shares", "fell.", "Émile", "a", "42", "DOG", "and", "x_y"]
TEXTS = np.array([" ".join(RANDOM.choice(WORDS, 1 + n % 12)) for n in range(60)], object)
LABELS = RANDOM.choice(["money", "pets", "sport"], 60)


def compare(check, model, feed):
    results = check.compile(model).run(feed).values()
    for got, want in zip(results, run_onnxruntime(model, feed), strict=True):
        if isinstance(want, list):
            assert got == [pytest.approx(row, abs=1e-5) for row in want]
        else:
            np.testing.assert_array_equal(got, want, strict=True)


@pytest.mark.parametrize(
    ("settings", "options"),
    [
        ({}, {}),
        ({"ngram_range": (1, 3), "sublinear_tf": True}, {}),
        ({"ngram_range": (2, 2), "binary": True, "lowercase": False}, {}),
        ({"stop_words": ["the", "and"]}, {"separators": [" ", "[.,]"]}),
        ({"analyzer": "char"}, {}),
    ],
)
def test_tf_idf_pipelines(check, settings, options):
    from skl2onnx import to_onnx
    from sklearn.feature_extraction.text import TfidfVectorizer
    from sklearn.linear_model import LogisticRegression
    from sklearn.pipeline import make_pipeline

    pipeline = make_pipeline(TfidfVectorizer(**settings), LogisticRegression()).fit(TEXTS, LABELS)
    # ONNX Runtime's default locale need not be installed.
    options = {TfidfVectorizer: {**options, "locale": "C.UTF-8"}}
    model = to_onnx(pipeline, TEXTS[:1], options=options, target_opset=18)
    compare(check, model, {"X": np.append(TEXTS, ["", "all new", "the"])})


def test_columns_of_strings_and_numbers(check):
    import pandas as pd
    from skl2onnx import to_onnx
    from sklearn.compose import make_column_transformer
    from sklearn.ensemble import RandomForestClassifier
    from sklearn.impute import SimpleImputer
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import OneHotEncoder, OrdinalEncoder, StandardScaler

    columns = {name: RANDOM.choice([*WORDS[:4], ""], 60).astype(object) for name in "abc"}
    columns |= {"size": rand(60), "kind": RANDOM.integers(0, 4, 60)}
    frame = pd.DataFrame(columns).astype(dict.fromkeys("abc", object))
    filled = SimpleImputer(missing_values="", strategy="constant", fill_value="none")
    transformer = make_column_transformer(
        (make_pipeline(filled, OneHotEncoder(handle_unknown="ignore")), ["a", "b"]),
        (OrdinalEncoder(), ["c"]),
        (OneHotEncoder(drop="first"), ["kind"]),
        (StandardScaler(), ["size"]),
    )
    pipeline = make_pipeline(transformer, RandomForestClassifier(7, random_state=0))
    model = to_onnx(pipeline.fit(frame, LABELS), frame[:1], target_opset=18)
    columns["a"][:5] = "unseen"
    compare(check, model, {name: column[:, None] for name, column in columns.items()})
