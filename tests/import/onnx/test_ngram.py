import numpy as np
import pytest

POOL = {
    "pool_int64s": [2, 3, 5, 5, 6, 7, 8, 1, 2, 3],
    "ngram_counts": [0, 3, 7],
    "ngram_indexes": [5, 0, 3, 2, 1, 4],
    "weights": [0.5, 2.0, 3.0, 4.0, 5.0, 6.0],
}


@pytest.mark.parametrize("mode", ["TF", "IDF", "TFIDF"])
@pytest.mark.parametrize("x", [[[1, 2, 3, 5, 6, 5, 9, 6], [7, 8, 7, 7, 8, 2, 2, 0]], [[5, 6]]])
def test_tf_idf_vectorizer(check, mode, x):
    lengths = {"min_gram_length": 1, "max_gram_length": 3, "max_skip_count": 1}
    check.op("TfIdfVectorizer", np.int32(x), mode=mode, **POOL, **lengths)
    words = {**POOL, "pool_int64s": None, "pool_strings": [f"w{i}" for i in POOL["pool_int64s"]]}
    x = np.array([[f"w{i}" for i in row] for row in x], object)
    check.op("TfIdfVectorizer", x, mode=mode, **words, **lengths)


def test_a_pool_that_does_not_fit_its_counts(check):
    x = np.int32([1, 2])
    others = {**POOL, "mode": "TF", "min_gram_length": 1, "max_gram_length": 3, "max_skip_count": 0}
    check.refuses("must rise", "TfIdfVectorizer", x, **others | {"ngram_counts": [0, 30]})
    check.refuses("no whole 2-grams", "TfIdfVectorizer", x, **others | {"ngram_counts": [0, 3]})
