import struct

import numpy as np
import pytest
from ai_edge_litert.interpreter import OpResolverType

from ..onnx.cases import rand
from .cases import RELU, RELU6, RELU_N1_TO_1, SAME, VALID, Oracle, assert_close, i32, new_graph

X = rand(2, 3, 4) * 3
IMAGE = rand(2, 7, 6, 4)
POSITIVE = np.abs(X) + np.float32(0.1)
COUNTS = rand(3, 4, dtype=np.int32)
FLAGS = rand(3, 4, dtype=bool)
IDS = i32(0, 2)


def case(name, x, *operands, **fields):
    return pytest.param(name, x, operands, fields, id=name)


UNARY = """ABS CEIL COS ELU EXP FLOOR HARD_SWISH LOGISTIC LOG_SOFTMAX NEG RELU RELU6 RELU_0_TO_1
    RELU_N1_TO_1 ROUND SIGN SIN SQUARE TANH ZEROS_LIKE"""
BINARY = "FLOOR_DIV FLOOR_MOD MAXIMUM MINIMUM PRELU SQUARED_DIFFERENCE"
COMPARISONS = "EQUAL NOT_EQUAL GREATER GREATER_EQUAL LESS LESS_EQUAL"
MASKS = {"begin_mask": 1, "end_mask": 4, "shrink_axis_mask": 2}

CASES = [
    *(case(name, X) for name in UNARY.split()),
    *(case(name, POSITIVE) for name in ("LOG", "SQRT", "RSQRT")),
    *(case(name, X, rand(3, 1)) for name in BINARY.split()),
    *(case(name, COUNTS % 3, i32(1), gives=bool) for name in COMPARISONS.split()),
    *(
        case(name.upper(), X, rand(4), options=name, fused_activation_function=RELU_N1_TO_1)
        for name in ("Add", "Sub", "Mul", "Div")
    ),
    *(
        case(name, X, i32(0, -1), options="Reducer", keep_dims=name == "SUM")
        for name in ("SUM", "MEAN", "REDUCE_MAX", "REDUCE_MIN", "REDUCE_PROD")
    ),
    *(
        case(name, FLAGS, i32(1), options="Reducer", gives=bool)
        for name in ("REDUCE_ANY", "REDUCE_ALL")
    ),
    *(case(f"UNSORTED_SEGMENT_{name}", X, IDS, i32(3)) for name in ("SUM", "PROD", "MAX", "MIN")),
    *(case(name, FLAGS, FLAGS[0], gives=bool) for name in ("LOGICAL_AND", "LOGICAL_OR")),
    case("LOGICAL_NOT", FLAGS, gives=bool),
    case("POW", POSITIVE, rand(4)),
    case("ATAN2", X, rand(2, 3, 4, seed=1)),
    case("ADD_N", X, POSITIVE, POSITIVE),
    case("BITWISE_XOR", COUNTS, i32(5), gives=np.int32),
    case("RIGHT_SHIFT", COUNTS, i32(1), gives=np.int32),
    case("BITCAST", X, gives=np.int32),
    case("CAST", X, gives=np.int32),
    case("GELU", X, options="Gelu"),
    case("GELU", X, options="Gelu", approximate=True),
    case("LEAKY_RELU", X, options="LeakyRelu", alpha=0.3),
    case("SOFTMAX", X, options="Softmax", beta=0.5),
    case("L2_NORMALIZATION", X * rand(2, 3, 1, dtype=bool), options="L2Norm"),
    case("FAKE_QUANT", X, options="FakeQuant", min=-2, max=3, num_bits=4),
    case("BUCKETIZE", X, options="Bucketize", boundaries=[-1, 0, 2], gives=np.int32),
    case("CUMSUM", X, np.int32(1), options="Cumsum", exclusive=True, reverse=True),
    case("ARG_MAX", X, i32(1), options="ArgMax", output_type=4, gives=np.int64),
    case("ARG_MIN", X, i32(-1), options="ArgMin", output_type=2, gives=np.int32),
    case("TOPK_V2", X, np.int32(2), gives=[np.float32, np.int32]),
    case("UNIQUE", COUNTS.ravel() % 5, options="Unique", gives=[np.int32, np.int32]),
    case("WHERE", FLAGS, gives=np.int64),
    case("SELECT", FLAGS, X[0], X[1]),
    case("SELECT_V2", FLAGS, X, rand(4)),
    case("SEGMENT_SUM", X, i32(0, 0)),
    case("BATCH_MATMUL", X, rand(5, 3), options="BatchMatMul", adj_x=True, adj_y=True),
    case("FULLY_CONNECTED", X, rand(5, 12), None, options="FullyConnected"),
    case("FULLY_CONNECTED", X, rand(5, 4), rand(5), options="FullyConnected", keep_num_dims=True),
    case("RESHAPE", X, i32(4, -1)),
    case("RESHAPE", X, options="Reshape", new_shape=[-1, 2]),
    case("SQUEEZE", X[:1, :1], options="Squeeze", squeeze_dims=[1]),
    case("EXPAND_DIMS", X, i32(-1)),
    case("TRANSPOSE", X, i32(2, 0, 1)),
    case("SHAPE", X, options="Shape", out_type=4, gives=np.int64),
    case("RANK", X, gives=np.int32),
    case("CONCATENATION", X, X, options="Concatenation", axis=-2, fused_activation_function=0),
    case("PACK", X, POSITIVE, options="Pack", values_count=2, axis=1),
    case("UNPACK", X, options="Unpack", num=3, axis=1, gives=[np.float32] * 3),
    case("SPLIT_V", X, i32(1, -1), i32(2), options="SplitV", num_splits=2, gives=[np.float32] * 2),
    case("GATHER", X, i32([1, 0], [3, 3]), options="Gather", axis=2, batch_dims=1),
    case("GATHER_ND", X, i32([1, 2], [0, 0])),
    case("EMBEDDING_LOOKUP", IDS, X[0]),
    case("SLICE", X, i32(0, 1, 1), i32(1, -1, 2)),
    case(
        "STRIDED_SLICE",
        X,
        *(i32(1, 2, 3), i32(2, 3, 0), i32(1, 1, -2)),
        options="StridedSlice",
        **MASKS,
    ),
    case(
        "STRIDED_SLICE",
        X,
        *(i32(1, 1, 1), i32(1, 2, 2), i32(1, 1, 1)),
        options="StridedSlice",
        offset=True,
    ),
    case("PAD", X, i32([0, 1], [2, 0], [1, 1])),
    case("PADV2", X, i32([0, 1], [2, 0], [1, 1]), rand(1)),
    case("MIRROR_PAD", X, i32([0, 1], [2, 0], [1, 1]), options="MirrorPad", mode=1),
    case("TILE", X, i32(2, 1, 3)),
    case("BROADCAST_TO", X[:, :1], i32(2, 2, 5, 4)),
    case("BROADCAST_ARGS", i32(1, 3), i32(2, 4, 1), gives=np.int32),
    case("REVERSE_V2", X, i32(1)),
    case("REVERSE_SEQUENCE", X, i32(2, 3), options="ReverseSequence", seq_dim=2),
    case("FILL", i32(2, 3), np.float32(7)),
    case("RANGE", np.int32(2), np.int32(9), np.int32(3), gives=np.int32),
    case("ONE_HOT", IDS, np.int32(3), np.float32(2), np.float32(-1), options="OneHot", axis=0),
    case("SCATTER_ND", i32([2], [0], [2]), X[0], i32(5, 4)),
    case("SPARSE_TO_DENSE", i32([0, 1], [2, 2]), i32(3, 3), rand(2), np.float32(5)),
    case("SPARSE_TO_DENSE", IDS, i32(4), np.float32(1), np.float32(5)),
    case("MATRIX_DIAG", X),
    case("MATRIX_SET_DIAG", X, rand(2, 3)),
    case("DYNAMIC_UPDATE_SLICE", X, rand(2, 2, 1), i32(1, 5, -1)),
    case("DEPTH_TO_SPACE", IMAGE, options="DepthToSpace", block_size=2),
    case("SPACE_TO_DEPTH", IMAGE[:, 1:], options="SpaceToDepth", block_size=3),
    case("SPACE_TO_BATCH_ND", IMAGE, i32(2, 3), i32([1, 0], [0, 0])),
    case("BATCH_TO_SPACE_ND", IMAGE, i32(2, 1), i32([1, 0], [0, 2])),
    *(
        case(name, IMAGE, i32(9, 4), options=table, **corners)
        for name, table in [
            ("RESIZE_BILINEAR", "ResizeBilinear"),
            ("RESIZE_NEAREST_NEIGHBOR", "ResizeNearestNeighbor"),
        ]
        for corners in [{}, {"align_corners": True}, {"half_pixel_centers": True}]
    ),
]


@pytest.mark.parametrize(("name", "x", "operands", "fields"), CASES)
def test_one_operator(check, name, x, operands, fields):
    check.op(name, x, *operands, **fields)


@pytest.mark.parametrize("padding", [SAME, VALID])
def test_windows(check, padding):
    graph = new_graph()
    x, volume = graph.input(IMAGE), graph.input(rand(1, 4, 5, 6, 2))
    window = {"padding": padding, "stride_h": 2, "stride_w": 1, "fused_activation_function": RELU6}
    dilated = window | {"dilation_w_factor": 2}
    pool = window | {"options": "Pool2D", "filter_height": 2, "filter_width": 3}
    deep = window | {"options": "Conv3D", "stride_d": 3}
    results = [
        graph.op("CONV_2D", x, rand(6, 3, 2, 4), rand(6), options="Conv2D", **dilated),
        graph.op("CONV_2D", x, rand(6, 2, 3, 2), rand(6), options="Conv2D", **window),
        graph.op(
            "DEPTHWISE_CONV_2D",
            *(x, rand(1, 2, 3, 8), rand(8)),
            options="DepthwiseConv2D",
            depth_multiplier=2,
            **dilated,
        ),
        graph.op("CONV_3D", volume, rand(2, 3, 2, 2, 3), rand(3), **deep),
        *(graph.op(f"{kind}_POOL_2D", x, **pool) for kind in ("MAX", "AVERAGE", "L2")),
    ]
    check(graph.give(results))


@pytest.mark.parametrize(
    ("padding", "height", "width"),
    [(SAME, 14, 18), (SAME, 13, 16), (VALID, 15, 19), (VALID, 16, 21)],
)
def test_transposed_convolutions(check, padding, height, width):
    graph = new_graph()
    x, volume = graph.input(IMAGE), graph.input(IMAGE[None])
    window = {"padding": padding, "stride_h": 2, "stride_w": 3, "fused_activation_function": RELU}
    flat = i32(2, height, width, 5), rand(5, 3, 4, 4), x, rand(5)
    deep = i32(1, 2, height, width, 5), rand(1, 3, 4, 5, 4), volume, rand(5)
    results = [
        graph.op("TRANSPOSE_CONV", *flat, options="TransposeConv", **window),
        graph.op("CONV_3D_TRANSPOSE", *deep, options="Conv3D", stride_d=1, **window),
    ]
    check(graph.give(results))


@pytest.mark.parametrize(("size", "cropped"), [(2, 0), (4, 1)])
def test_mediapipe_s_transposed_convolution(check, size, cropped):
    x, weights, bias = rand(1, 4, 6, 3), rand(2, size, size, 3), rand(2)
    full = np.zeros((1, 6 + size, 10 + size, 2), np.float32)
    for i, j in np.ndindex(size, size):
        full[:, i : i + 8 : 2, j : j + 12 : 2] += x @ weights[:, i, j].T
    graph = new_graph()
    same = struct.pack("<3i", 1, 2, 2)
    graph.give(graph.op("Convolution2DTransposeBias", graph.input(x), weights, bias, options=same))
    expected = full[:, cropped : cropped + 8, cropped : cropped + 12] + bias
    assert_close(check.compile(graph).run(graph.feed), [expected])


def test_local_response_normalization(check):
    """The reference kernel's window lacks its last channel, and the one that users run does not."""
    graph = new_graph()
    fields = {"options": "LocalResponseNormalization", "radius": 1, "bias": 2, "alpha": 0.5}
    graph.give(graph.op("LOCAL_RESPONSE_NORMALIZATION", graph.input(IMAGE), beta=0.75, **fields))
    expected = Oracle(graph.serialize(), OpResolverType.AUTO).run(graph.feed)
    assert_close(check.compile(graph).run(graph.feed), expected)


def test_sizes_vary_with_one_compilation(check):
    graph = new_graph()
    x = graph.input(IMAGE, shape_signature=[-1, -1, -1, 4])
    window = {"options": "Conv2D", "padding": SAME, "stride_h": 2, "stride_w": 2}
    graph.give(graph.op("CONV_2D", x, rand(3, 3, 3, 4), rand(3), **window))
    model = check(graph, {"t0": rand(1, 10, 5, 4)}, {"t0": rand(3, 2, 8, 4)})
    assert model.compile_count == 1
