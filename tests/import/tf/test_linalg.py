from .cases import rand, tf

ops = tf.raw_ops


def test_products(check):
    def products(x, y):
        return [
            ops.MatMul(a=x, b=x, transpose_a=True),
            ops.MatMul(a=x, b=x, transpose_b=True),
            ops.BatchMatMulV2(x=y, y=x, adj_y=True),
            ops.BatchMatMul(x=y, y=y, adj_x=True),
            ops.Einsum(inputs=[y, x], equation="...ij,kj->k...i"),
        ]

    runs = [[rand(n, 4), rand(2, 3, 4)] for n in (5, 2)]
    check.every_size(products, [[None, 4], [2, 3, 4]], runs)
    check(products, rand(0, 4), rand(2, 3, 4), shapes=[[None, 4], [2, 3, 4]])


def test_a_product_may_be_wider_than_its_inputs(check):
    x = (rand(2, 3, 3) * 100).astype("int8")
    check(lambda x: ops.BatchMatMulV3(x=x, y=x, Tout=tf.int32), x, shapes=[x.shape])


def test_determinant_and_cross_product(check):
    x = rand(2, 3, 3)
    check(lambda x: [tf.linalg.det(x), tf.linalg.cross(x, x * x)], x, shapes=[[None, 3, 3]])


def test_bad_shapes(check):
    check.refuses("inner sizes differ", tf.matmul, rand(2, 3), rand(2, 3))
    check.refuses("must have size 3", tf.linalg.cross, rand(4), rand(4))
