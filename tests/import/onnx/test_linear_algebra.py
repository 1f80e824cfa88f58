import numpy as np
import pytest

from .cases import assert_same, parse, rand, scalar


@pytest.mark.parametrize(
    ("equation", "shapes"),
    [
        ("bhqd,bhkd->bhqk", [(2, 3, 4, 5), (2, 3, 6, 5)]),
        ("bmchw,bnmc->bmhwn", [(2, 2, 3, 4, 2), (2, 5, 2, 3)]),
        ("ij, jk, kl -> li", [(2, 3), (3, 4), (4, 5)]),
        ("ij,ij,ij->i", [(2, 3), (2, 3), (2, 3)]),
        ("...ij,...jk", [(2, 1, 3, 4), (5, 4, 2)]),
        ("i...i->...", [(3, 2, 3)]),
        ("iii,ij->ji", [(3, 3, 3), (3, 2)]),
        ("bA,c", [(2, 3), (4,)]),
        ("ij,jk->ik", [(2, 1), (3, 4)]),
        ("ab,cd->ca", [(2, 3), (4, 5)]),
        (",i->", [(), (3,)]),
        ("ij,jk->ik", [(2, 0), (0, 3)]),
    ],
)
def test_einsum(check, equation, shapes):
    operands = [rand(*shape, seed=i) for i, shape in enumerate(shapes)]
    check.op("Einsum", *operands, equation=equation, want=np.einsum(equation, *operands))


def test_einsum_of_integers(check):
    a, b = rand(2, 3, dtype=np.int32), rand(3, 4, dtype=np.int32)
    check.op("Einsum", a, b, equation="ij,jk", want=a @ b)


@pytest.mark.parametrize(
    ("equation", "message"),
    [
        ("ij", "1 terms for 2 inputs"),
        ("i,jk", '"i" does not fit shape'),
        ("ij,ik", '"i" has sizes 2 and 3'),
        ("ii,jk", 'diagonal of "i" has sizes 2 and 3'),
        ("ij,jk->x", 'result has "x", but no input does'),
        ("ij,jk->ii", 'result repeats "i"'),
        ("i1,jk", "only letters"),
    ],
)
def test_bad_equations(check, equation, message):
    check.refuses(message, "Einsum", rand(2, 3), rand(3, 4), equation=equation)


def test_einsum_and_masks_serve_every_size(check):
    model = parse("""(float[b, n, 4] q, float[b, m, 4] k, int64 d) => (y, eye) {
        s = Einsum <equation = "bnd,bmd->bnm"> (q, k)
        y = Trilu <upper = 0> (s, d)
        t = Einsum <equation = "bnm->nm"> (s)
        eye = EyeLike <k = 1> (t)
    }""")
    sizes = [(2, 3, 5, 0), (1, 1, 1, -1), (3, 6, 2, 2)]
    feeds = [{"q": rand(b, n, 4), "k": rand(b, m, 4), "d": np.array(d)} for b, n, m, d in sizes]
    check.every_size(model, feeds)


def test_trilu_clears_what_is_not_finite(check):
    x = np.full((2, 2), np.inf, np.float32)
    check.op("Trilu", x, want=np.triu(x))


@pytest.mark.parametrize(("opset", "last"), [(9, [2, 2, 2]), (11, [2, 2, 5])])
def test_one_hot_counts_from_the_end_since_opset_11(check, opset, last):
    operands = np.array([1.7, 3, -1], np.float32), scalar(3), np.array([2, 5], np.int32)
    want = np.array([[2, 5, 2], [2, 2, 2], last], np.int32)
    check.op("OneHot", *operands, opset=opset, want=want)


@pytest.mark.parametrize("shape", [(2, 1, 1), (3, 3), (2, 3, 7, 7), (0, 0), (0, 5, 5)])
def test_det(check, shape):
    x = rand(*shape, dtype=np.float64)
    check.op("Det", x, want=np.linalg.det(x))


def test_det_pivots_and_finds_singular_matrices(check):
    model = parse("(float[2, n, n] x) => (y) { y = Det(x) }")
    compiled = check.compile(model)
    for n, sign in [(2, -1), (5, 1), (6, -1)]:
        x = np.stack([np.eye(n)[::-1], np.ones((n, n))]).astype(np.float32)
        assert_same(compiled.run({"x": x}), [np.array([sign, 0], np.float32)])
    assert compiled.compile_count == 1
    check.refuses("2 by 3 is not square", "Det", rand(2, 3))


@pytest.mark.parametrize("transposed", [0, 1])
@pytest.mark.parametrize("rows", [0, 5])
def test_grouped_matmul(check, transposed, rows):
    x, weights, bias = rand(rows, 4), rand(3, 4, 6), rand(3, 6)
    groups = np.arange(rows * 2).reshape(rows, 2) % 3
    want = np.einsum("mk,mskn->msn", x, weights[groups]) + bias[groups]
    given = weights.swapaxes(1, 2) if transposed else weights
    check.op("GroupedMatMul", x, given, groups, bias, transB=transposed, opset=29, want=want)
