"""TreeEnsembleRegressor, TreeEnsembleClassifier and TreeEnsemble."""

import numpy as np
import pytest
from onnx import numpy_helper

import graphkiln

from .cases import assert_same, one_node, rand, run_onnxruntime

ML = {"domain": "ai.onnx.ml"}
MODES = ["LEQ", "LT", "GTE", "GT", "EQ", "NEQ"]
# Thresholds and features alike, so that they often tie.
NUMBERS = [-np.inf, -2, -1e-40, -0.0, 0, 1e-40, 0.1, 1, 3, np.inf]
FEATURES = 5


def samples(rows=60, dtype=np.float32):
    return np.random.default_rng(rows).choice([*NUMBERS, np.nan], (rows, FEATURES)).astype(dtype)


def columns(prefix, names, rows):
    return {
        f"{prefix}_{name}": list(column)
        for name, column in zip(names.split(), zip(*rows, strict=True), strict=True)
    }


def attributes(nodes, votes, prefix="target"):
    names = "treeids nodeids modes featureids values truenodeids falsenodeids"
    return {
        **columns("nodes", f"{names} missing_value_tracks_true", nodes),
        **columns(prefix, "treeids nodeids ids weights", votes),
        **ML,
    }


def leaf(tree, node):
    return tree, node, "LEAF", 0, 0.0, 0, 0, 0


def grow(trees, targets_of, prefix="target", modes=MODES, weights=(-1, 1), depth=5):
    """Random trees of uneven depth, whose ids have gaps. Some are only a leaf."""
    rng = np.random.default_rng(trees)
    nodes, votes = [], []

    def add(tree, node, level):
        if level == depth or rng.random() < 0.15:
            nodes.append(leaf(tree, node))
            votes.extend((tree, node, t, rng.uniform(*weights)) for t in targets_of(tree))
            return
        test = f"BRANCH_{rng.choice(modes)}", int(rng.integers(FEATURES)), rng.choice(NUMBERS)
        nodes.append((tree, node, *test, 2 * node + 2, 2 * node + 1, int(rng.integers(2))))
        add(tree, 2 * node + 1, level + 1)
        add(tree, 2 * node + 2, level + 1)

    for tree in range(trees):
        add(tree, 0, 0)
    return attributes(nodes, votes, prefix)


def stump(votes=((1, 0, 1.0), (2, 0, 2.0)), prefix="target"):
    nodes = [(0, 0, "BRANCH_LEQ", 0, 0.5, 1, 2, 0), leaf(0, 1), leaf(0, 2)]
    return attributes(nodes, [(0, *vote) for vote in votes], prefix)


BOTH_SIDES = np.float32([[0], [1]])


@pytest.mark.parametrize("mode", MODES)
def test_each_comparison_at_ties_infinities_and_nan(check, mode):
    check.op(
        "TreeEnsembleRegressor", samples(), n_targets=1, **grow(9, lambda _: [0], modes=[mode])
    )


@pytest.mark.parametrize("aggregate", ["SUM", "AVERAGE", "MIN", "MAX"])
def test_aggregates_with_a_target_that_gets_no_vote(check, aggregate):
    trees = grow(19, lambda tree: [[0], [1, 3], [3, 0, 1]][tree % 3])
    settings = {"n_targets": 4, "aggregate_function": aggregate, "base_values": [1.0, 2, 0, 4]}
    check.op("TreeEnsembleRegressor", samples(), **settings, **trees)


@pytest.mark.parametrize("transform", ["SOFTMAX", "LOGISTIC", "SOFTMAX_ZERO", "PROBIT"])
def test_post_transforms(check, transform):
    trees = grow(4, lambda tree: [tree % 2], weights=(0.05, 0.2))
    check.op("TreeEnsembleRegressor", samples(), n_targets=3, post_transform=transform, **trees)


def test_a_target_without_votes_has_its_base_value(check):
    settings = {"n_targets": 2, "base_values": [10.0, 20.0], **stump()}
    check.op("TreeEnsembleRegressor", BOTH_SIDES, want=np.float32([[11, 20], [12, 20]]), **settings)


@pytest.mark.parametrize("targets", [1, 2])
def test_repeated_votes_count_only_among_several_targets(check, targets):
    trees = stump([(1, 0, 3.0), (1, 0, 3.0), (2, 0, 0.0), (2, 0, 5.0)])
    check.op("TreeEnsembleRegressor", BOTH_SIDES, n_targets=targets, **trees)


def test_one_target_is_transformed_too(check):
    want = 1 / (1 + np.exp(-np.float32([[1], [2]])))
    settings = {"n_targets": 1, "post_transform": "LOGISTIC", **stump()}
    check.op("TreeEnsembleRegressor", BOTH_SIDES, want=want, **settings)


@pytest.mark.parametrize("dtype", [np.float64, np.int64, np.int32])
def test_other_inputs(check, dtype):
    x = samples(dtype=dtype) if dtype == np.float64 else rand(40, FEATURES, dtype=dtype) // 4
    trees = grow(10, lambda _: range(3), "class")
    check.op("TreeEnsembleClassifier", x, outputs=2, classlabels_int64s=[7, 5, 9], **trees)


@pytest.mark.parametrize(("voted", "labels"), [([0], ["no", "yes"]), ([0, 1, 2], ["b", "", "a"])])
def test_labels_of_text(check, voted, labels):
    trees = grow(10, lambda _: voted, "class")
    check.op("TreeEnsembleClassifier", samples(), outputs=2, classlabels_strings=labels, **trees)


def test_tensors_of_f64_keep_their_digits(check):
    trees = stump() | {"nodes_values": [1 + 1e-12, 0, 0], "base_values": [0.25]}
    for name in "nodes_values", "target_weights", "base_values":
        trees[f"{name}_as_tensor"] = numpy_helper.from_array(np.float64(trees.pop(name)))
    x = np.float64([[1], [1 + 1e-12], [1 + 2e-12]])
    want = np.float32([[1.25], [1.25], [2.25]])
    check.op("TreeEnsembleRegressor", x, n_targets=1, want=want, **trees)


@pytest.mark.parametrize(
    ("weights", "settings"),
    [
        ((0, 0.1), {}),  # a random forest
        ((-1, 1), {"base_values": [0.3]}),
        ((-1, 1), {"post_transform": "LOGISTIC"}),  # boosted trees
        ((-1, 1), {"post_transform": "LOGISTIC", "base_values": [-0.4]}),
    ],
)
def test_two_classes_with_votes_for_the_first(check, weights, settings):
    trees = grow(10, lambda _: [0], "class", weights=weights) | settings
    check.op("TreeEnsembleClassifier", samples(), outputs=2, classlabels_int64s=[5, 7], **trees)


@pytest.mark.parametrize(
    ("votes", "margins"),
    [
        ([(1, 0, 0.5), (1, 1, -0.5), (2, 0, -2.0), (2, 1, 2.0)], [[0.5, -0.5], [-2, 2]]),
        ([(1, 1, -0.5), (2, 1, 2.0)], [[0, -0.5], [0, 2]]),
    ],
)
def test_two_classes_as_catboost_writes_them(check, votes, margins):
    want = [np.int64([5, 7]), 1 / (1 + np.exp(-np.float32(margins)))]
    settings = {"classlabels_int64s": [5, 7], "post_transform": "LOGISTIC", **stump(votes, "class")}
    check.op("TreeEnsembleClassifier", BOTH_SIDES, outputs=2, want=want, **settings)


def test_nodes_in_any_order_and_with_several_parents(check):
    """LightGBM's categories are a chain of tests that lead to one node."""
    chain = [(4, i, "BRANCH_EQ", 0, float(i), 10, i + 1, 0) for i in range(3)]
    shared = [(4, 10, "BRANCH_LT", 1, 0.0, 11, 12, 0), leaf(4, 11), leaf(4, 12), leaf(4, 3)]
    trees = attributes((chain + shared)[::-1], [(4, i, 0, float(i)) for i in (12, 3, 11)])
    x = np.float32([[0, -1], [1, 1], [2, -1], [3, 1]])
    want = np.float32([[11], [12], [11], [3]])
    check.op("TreeEnsembleRegressor", x, n_targets=1, want=want, **trees)


def test_any_number_of_rows(check):
    trees = grow(11, lambda tree: [tree % 2])
    model, _ = one_node("TreeEnsembleRegressor", [samples()], symbolic=True, n_targets=2, **trees)
    check.every_size(model, [{"x0": samples(rows)} for rows in (1, 7, 9, 4100)])
    assert check.compile(model).run({"x0": samples(0)})["y0"].shape == (0, 2)


def test_equal_bits_on_any_target_and_thread_count(max_isa):
    trees = grow(43, lambda _: range(3))
    model, feed = one_node(
        "TreeEnsembleRegressor", [samples(999)], symbolic=True, n_targets=3, **trees
    )
    (want,) = run_onnxruntime(model, feed)
    for options in {"target": "ref"}, *({"threads": n, "max_isa": max_isa} for n in (1, 3)):
        got = graphkiln.compile(model.SerializeToString(), **options).run(feed)["y0"]
        np.testing.assert_array_equal(got, want)


def test_trees_have_a_kernel(profile):
    model, _ = one_node(
        "TreeEnsembleRegressor", [BOTH_SIDES], symbolic=False, n_targets=1, **stump()
    )
    assert "forest" in profile(model)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        ({"nodes_truenodeids": [0, 0, 0]}, "cycle"),
        ({"nodes_modes": ["BRANCH_LT"] * 3, "nodes_truenodeids": [1, 2, 1]}, "cycle"),
        ({"nodes_falsenodeids": [-(2**63), 0, 0]}, "tree 0 has no node -9"),
        ({"nodes_nodeids": [0, 1, 1]}, "tree 0 has node 1 twice"),
        ({"nodes_featureids": [1, 0, 0]}, "tests feature 1, but the input has only 1"),
        ({"nodes_featureids": [-1, 0, 0]}, "tests feature -1"),
        ({"nodes_modes": ["TWIG", "LEAF", "LEAF"]}, 'unknown mode "TWIG"'),
        ({"nodes_values": [0.5]}, '"nodes_values" has 1 values, but must have 3'),
        ({"target_treeids": [0, 1]}, "tree 1 has no node 2"),
        ({"target_ids": [0, 1]}, "weight for target 1, but there are 1"),
        ({"base_values": [1.0, 2.0]}, "2 base values"),
        ({"n_targets": 2**40}, "at most"),
    ],
)
def test_damaged_trees(check, damage, message):
    check.refuses(
        message, "TreeEnsembleRegressor", BOTH_SIDES, **stump() | {"n_targets": 1} | damage
    )


def by_position(dtype=np.float32, sets=([3, -2, 0, 1, 0.1], [np.inf]), **changes):
    """Opset 5: a tree of two sets and a comparison, and one that is only a leaf."""
    tensor = numpy_helper.from_array
    return {
        "n_targets": 2,
        "tree_roots": [0, 3],
        "nodes_modes": tensor(np.uint8([6, 6, 3, 0])),
        "nodes_featureids": [0, 1, 2, 0],
        "nodes_splits": tensor(np.array([0, 0, 0.1, 0], dtype)),
        "nodes_missing_value_tracks_true": [0, 1, 1, 0],
        "nodes_truenodeids": [1, 0, 2, 4],
        "nodes_trueleafs": [0, 1, 1, 1],
        "nodes_falsenodeids": [2, 1, 3, 4],
        "nodes_falseleafs": [0, 1, 1, 1],
        "membership_values": tensor(np.array([x for s in sets for x in (*s, np.nan)], dtype)),
        "leaf_targetids": [0, 1, 0, 1, 1],
        "leaf_weights": tensor(np.array([1, 2, 4, 8, 3], dtype)),
        **ML,
    } | changes


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
@pytest.mark.parametrize(("code", "combine"), [(0, np.mean), (1, np.sum), (2, np.min), (3, np.max)])
def test_sets(check, dtype, code, combine):
    x = samples(200, dtype)
    in_first = np.isin(x[:, 0], np.array([3, -2, 0, 1, 0.1], dtype))
    weight = np.where(
        in_first, np.where(x[:, 1] < np.inf, 2, 1), np.where(x[:, 2] <= dtype(0.1), 8, 4)
    )
    share = 0.5 if combine is np.mean else 1
    want = [[0, combine([w, 3])] if w in (2, 8) else [w * share, 3 * share] for w in weight]
    trees = by_position(dtype, aggregate_function=code)
    model, feed = one_node("TreeEnsemble", [x], symbolic=True, **trees)
    assert_same(check.compile(model).run(feed), [np.array(want, dtype)])


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        ({"nodes_truenodeids": [0, 0, 2, 4]}, "cycle"),
        ({"nodes_truenodeids": [4, 0, 2, 4]}, "no node 4"),
        ({"nodes_truenodeids": [1, 5, 2, 4]}, "no leaf 5"),
        ({"tree_roots": [-1]}, "no node -1"),
        ({"sets": [[1]]}, "no set for node 1"),
        ({"sets": [[1], [2], [3]]}, "more sets"),
        ({"post_transform": 5}, "from 0 to 4"),
    ],
)
def test_damaged_trees_of_opset_5(check, damage, message):
    check.refuses(message, "TreeEnsemble", samples(), **by_position(**damage))
