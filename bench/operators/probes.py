"""Operators at the sizes of real models. Each is built only when it is timed."""

from collections.abc import Callable
from functools import partial

import numpy as np
from onnx import TensorProto
from onnx.helper import make_node as node

from bench.operators.graphs import (
    Const,
    Probe,
    attention,
    below,
    concat_loop,
    conv,
    conv_chain,
    floats,
    graph,
    ints,
    normal,
    op,
    product_loop,
    recurrent,
    resize,
    rng,
    scatter_loop,
    suppression,
    uneven_regions,
    uniform,
    weights,
)

FUNCTIONS = ["Sin", "Cos", "Tan", "Atan", "Softplus", "Mish", "Elu", "Gelu", "Round", "Sinh"]


def pointwise(kind: str) -> Probe:
    return op(kind, normal(1 << 20) * 3)


PROBES: dict[str, Callable[[], Probe]] = {
    "topk 300 of 8400": lambda: op("TopK", normal(1, 8400), Const(ints(300)), outputs=2),
    "topk 300 of 672k": lambda: op("TopK", normal(1, 672000), Const(ints(300)), outputs=2),
    "topk 50 of 152k": lambda: op("TopK", normal(1, 151936), Const(ints(50)), outputs=2),
    "topk 2 of 8, 4096 rows": lambda: op("TopK", normal(4096, 8), Const(ints(2)), outputs=2),
    "topk full sort 152k": lambda: op("TopK", normal(1, 151936), Const(ints(151936)), outputs=2),
    "nms 25200x80 thr .25": lambda: suppression(25200, 80, 0.25),
    "nms 8400x1 thr 0 all": lambda: suppression(8400, 1, 0.0, 8400),
    "nonzero 25200x80 sparse": lambda: op("NonZero", uniform(1, 25200, 80) > 0.999),
    "unique 100k": lambda: op("Unique", below(5000, 100000), outputs=4),
    "argmax 152k": lambda: op("ArgMax", normal(1, 151936), axis=1),
    "argmax channels 21x512x512": lambda: op("ArgMax", normal(1, 21, 512, 512), axis=1),
    "argmax 8400x80": lambda: op("ArgMax", normal(1, 8400, 80), axis=2),
    "gather rows 512 of 30k": lambda: op("Gather", Const(normal(30522, 384)), below(30522, 1, 512)),
    "gather last axis": lambda: op("Gather", normal(512, 4096), below(4096, 2048), axis=1),
    "gatherelements": lambda: op(
        "GatherElements", normal(512, 4096), below(4096, 512, 2048), axis=1
    ),
    "gathernd": lambda: op("GatherND", normal(256, 256, 64), below(256, 20000, 2)),
    "scatternd rows": lambda: op(
        "ScatterND",
        normal(50000, 64),
        rng.permutation(50000)[:12000, None].copy(),
        normal(12000, 64),
    ),
    "onehot": lambda: op("OneHot", below(1000, 2048), Const(np.array(1000)), floats([0, 1])),
    "gridsample detr": lambda: op(
        "GridSample", normal(8, 32, 80, 80), uniform(8, 300, 4, 2) * 2 - 1
    ),
    "gridsample cubic": lambda: op(
        "GridSample", normal(1, 3, 256, 256), uniform(1, 256, 256, 2) * 2 - 1, mode="cubic"
    ),
    "deformconv": lambda: op(
        "DeformConv",
        normal(1, 64, 40, 40),
        Const(weights(64, 64, 3, 3)),
        normal(1, 18, 40, 40),
        pads=[1] * 4,
    ),
    "resize cubic up": lambda: resize((1, 3, 256, 256), (1024, 1024), mode="cubic"),
    "resize linear up 21ch": lambda: resize((1, 21, 64, 64), (512, 512), mode="linear"),
    "resize linear aa 1080p": lambda: resize(
        (1, 3, 1080, 1920), (224, 224), mode="linear", antialias=1
    ),
    "resize cubic aa 1080p": lambda: resize(
        (1, 3, 1080, 1920), (224, 224), mode="cubic", antialias=1
    ),
    "resize linear u8 1080p": lambda: resize(
        (1, 3, 1080, 1920), (640, 640), np.uint8, mode="linear"
    ),
    "convT 2x2 s2": lambda: conv(
        (1, 128, 64, 64), (128, 64, 2, 2), "ConvTranspose", strides=[2, 2]
    ),
    "convT 1d k16 s8": lambda: conv(
        (1, 256, 800), (256, 128, 16), "ConvTranspose", strides=[8], pads=[4, 4]
    ),
    "convT 1d istft k1024 s256": lambda: conv(
        (1, 1026, 200), (1026, 1, 1024), "ConvTranspose", strides=[256]
    ),
    "convT depthwise 16x16 s8": lambda: conv(
        (1, 21, 64, 64), (21, 1, 16, 16), "ConvTranspose", strides=[8, 8], group=21
    ),
    "convT 3d": lambda: conv(
        (1, 64, 16, 16, 16), (64, 32, 2, 2, 2), "ConvTranspose", strides=[2] * 3
    ),
    "conv1d dilated": lambda: conv((1, 128, 6400), (128, 128, 7), dilations=[5], pads=[15, 15]),
    "conv1d stft k1024": lambda: conv((1, 1, 48000), (1026, 1, 1024), strides=[256]),
    "conv1d fir k255": lambda: conv((1, 1, 160000), (1, 1, 255)),
    "conv1d depthwise k31": lambda: conv((1, 256, 1000), (256, 1, 31), group=256, pads=[15, 15]),
    "conv1d wav2vec k128 g16": lambda: conv((1, 768, 250), (768, 48, 128), group=16, pads=[64, 64]),
    "conv sobel 1ch": lambda: conv((1, 1, 1080, 1920), (1, 1, 3, 3), pads=[1] * 4),
    "conv 9x9 to 3ch": lambda: conv((1, 32, 256, 256), (3, 32, 9, 9), pads=[4] * 4),
    "conv grouped 64x2": lambda: conv((1, 128, 56, 56), (128, 2, 3, 3), group=64, pads=[1] * 4),
    "conv depth multiplier 2": lambda: conv(
        (1, 64, 56, 56), (128, 1, 3, 3), group=64, pads=[1] * 4
    ),
    "conv atrous 12": lambda: conv(
        (1, 256, 33, 33), (256, 256, 3, 3), dilations=[12, 12], pads=[12] * 4
    ),
    "conv3d": lambda: conv((1, 32, 32, 32, 32), (32, 32, 3, 3, 3), pads=[1] * 6),
    "conv3d depthwise": lambda: conv((1, 96, 16, 28, 28), (96, 1, 3, 3, 3), group=96, pads=[1] * 6),
    "maxpool 1ch 9x9": lambda: op(
        "MaxPool", normal(1, 1, 480, 640), kernel_shape=[9, 9], pads=[4] * 4
    ),
    "lrn": lambda: op("LRN", normal(1, 96, 55, 55), size=5),
    "col2im": lambda: op(
        "Col2Im", normal(1, 32 * 9, 4096), Const(ints(64, 64)), Const(ints(3, 3)), pads=[1] * 4
    ),
    "lstm 500x1x256": lambda: recurrent("LSTM", 500, 256, 256),
    "lstm 10000x1x32": lambda: recurrent("LSTM", 10000, 8, 32),
    "stft 400/160 30 s": lambda: op(
        "STFT",
        normal(1, 480000, 1),
        Const(np.array(160)),
        Const(np.hanning(400).astype(np.float32)),
    ),
    "stft 512/128 10 s": lambda: op(
        "STFT",
        normal(1, 160000, 1),
        Const(np.array(128)),
        Const(np.hanning(512).astype(np.float32)),
    ),
    "stft 4096/1024 10 s": lambda: op(
        "STFT",
        normal(1, 441000, 1),
        Const(np.array(1024)),
        Const(np.hanning(4096).astype(np.float32)),
    ),
    "dft 1024 x 256": lambda: op("DFT", normal(256, 1024, 2), axis=1, opset=17),
    "dft 4096 x 1": lambda: op("DFT", normal(1, 4096, 1), axis=1, opset=17),
    "dft 16000 x 1": lambda: op("DFT", normal(1, 16000, 1), axis=1, opset=17),
    "dft 2048 symbolic": lambda: op(
        "DFT", normal(1, 2048, 1), axis=1, opset=17, shapes={"x0": [1, "n", 1]}
    ),
    "einsum masks": lambda: op(
        "Einsum", normal(1, 100, 256), normal(1, 256, 96, 96), equation="bqc,bchw->bqhw"
    ),
    "einsum three": lambda: op(
        "Einsum", normal(256, 128), normal(32, 128, 128), normal(256, 128), equation="bi,oij,bj->bo"
    ),
    "matmul run-time matrix x vector": lambda: op("MatMul", normal(50000, 384), normal(384, 1)),
    "matmul vector x run-time matrix": lambda: op("MatMul", normal(1, 2048), normal(2048, 4096)),
    "det 10000x3x3": lambda: op("Det", normal(10000, 3, 3)),
    "cumsum 1024 rows": lambda: op("CumSum", uniform(1024, 1024), Const(np.array(1))),
    **{f"{kind.lower()} 1M": partial(pointwise, kind) for kind in FUNCTIONS},
    "pow 2.2": lambda: op("Pow", uniform(1 << 20), floats(2.2)),
    "pow 3": lambda: op("Pow", uniform(1 << 20), floats(3)),
    "pow tensor": lambda: op("Pow", uniform(1 << 20), uniform(1 << 20)),
    "snake": lambda: graph(
        [
            node("Mul", ["x", "a"], ["m"]),
            node("Sin", ["m"], ["s"]),
            node("Pow", ["s", "two"], ["p"]),
            node("Div", ["p", "a"], ["d"]),
            node("Add", ["x", "d"], ["y"]),
        ],
        {"x": normal(1, 128, 8000)},
        {"a": uniform(1, 128, 1) + 0.5, "two": np.float32(2)},
    ),
    "mod i64": lambda: op("Mod", below(1 << 30, 1 << 20), Const(np.array(97))),
    "cast f16": lambda: op("Cast", normal(1 << 21), to=TensorProto.FLOAT16),
    "randomnormal": lambda: op("RandomNormalLike", normal(1 << 20)),
    "multinomial 152k": lambda: op("Multinomial", normal(1, 151936)),
    "transpose hwc u8": lambda: op(
        "Transpose", below(255, 1, 1080, 1920, 3).astype(np.uint8), perm=[0, 3, 1, 2]
    ),
    "transpose 256x128x128": lambda: op("Transpose", normal(1, 256, 128, 128), perm=[0, 2, 3, 1]),
    "depthtospace": lambda: op("DepthToSpace", normal(1, 48, 256, 256), blocksize=4, mode="CRD"),
    "pad reflect": lambda: op(
        "Pad", normal(1, 64, 256, 256), Const(ints(0, 0, 1, 1, 0, 0, 1, 1)), mode="reflect"
    ),
    "concat last axis": lambda: op("Concat", *[normal(500000, 1) for _ in range(4)], axis=1),
    "reducesum axis 0": lambda: op("ReduceSum", normal(4096, 1024), Const(ints(0))),
    "reducesum last 3": lambda: op("ReduceSum", normal(1000000, 3), Const(ints(1))),
    "reducemax axis 0": lambda: op("ReduceMax", normal(4096, 1024), Const(ints(0))),
    "reducemean nhwc": lambda: op("ReduceMean", normal(1, 128, 128, 256), Const(ints(1, 2))),
    "reducemax all": lambda: op("ReduceMax", normal(4096, 1024)),
    "softmax axis 0": lambda: op("Softmax", normal(2048, 1024), axis=0),
    "softmax last 2": lambda: op("Softmax", normal(500000, 2)),
    "instancenorm": lambda: op(
        "InstanceNormalization", normal(1, 64, 256, 256), Const(normal(64)), Const(normal(64))
    ),
    "attention 2048": lambda: attention(2048),
    "attention 4096": lambda: attention(4096),
    "attention 2048 symbolic": lambda: attention(2048, symbolic=True),
    "attention op causal 2048": lambda: op(
        "Attention", *[normal(1, 8, 2048, 64) for _ in range(3)], is_causal=1, opset=23
    ),
    "attention decode 4096": lambda: op(
        "Attention", normal(1, 16, 1, 64), normal(1, 4, 4096, 64), normal(1, 4, 4096, 64), opset=23
    ),
    "winograd clean": lambda: conv_chain(0),
    "winograd one NaN": lambda: conv_chain(1),
    "winograd NaN frame": lambda: conv_chain(64 * 56 * 56),
    "loop 10000": lambda: product_loop(10000),
    "loop 10000 scan output": lambda: product_loop(10000, stacks=True),
    "loop 2000 scatter": lambda: scatter_loop(2000),
    "loop 2000 concat": lambda: concat_loop(2000),
    "maxpool 3ch 2x2 s2": lambda: op(
        "MaxPool", normal(1, 3, 1080, 1920), kernel_shape=[2, 2], strides=[2, 2]
    ),
    "maxpool 17ch 5x5": lambda: op(
        "MaxPool", normal(1, 17, 256, 256), kernel_shape=[5, 5], pads=[2] * 4
    ),
    "gridsample corr (RAFT)": lambda: op(
        "GridSample", normal(2880, 1, 45, 64), uniform(2880, 9, 9, 2) * 2 - 1
    ),
    "conv1d grouped k41 (HiFi-GAN)": lambda: conv(
        (1, 256, 2000), (512, 16, 41), group=16, strides=[4], pads=[20, 20]
    ),
    "conv 1x1 grouped 8": lambda: conv((1, 384, 28, 28), (384, 48, 1, 1), group=8),
    "conv patches 16x16": lambda: conv((1, 3, 512, 512), (384, 3, 16, 16), strides=[16, 16]),
    "acos 1M": lambda: op("Acos", uniform(1 << 20)),
    "log 1M": lambda: op("Log", uniform(1 << 20) + 1),
    "fmod 1M": lambda: op("Mod", uniform(1 << 20) * 100, floats(1), fmod=1),
    "div i64 tensor": lambda: op("Div", below(1 << 30, 1 << 20), below(100, 1 << 20) + 1),
    "cast from f16": lambda: op("Cast", normal(1 << 21).astype(np.float16), to=TensorProto.FLOAT),
    "cast f32 to i64": lambda: op("Cast", normal(1 << 21), to=TensorProto.INT64),
    "cast f32 to u8": lambda: op("Cast", uniform(1 << 22) * 255, to=TensorProto.UINT8),
    "matmulinteger 1 row": lambda: op(
        "MatMulInteger",
        below(255, 1, 2048).astype(np.uint8),
        Const(below(100, 2048, 4096).astype(np.int8)),
    ),
    "matmulinteger run-time": lambda: op(
        "MatMulInteger",
        below(255, 12, 256, 64).astype(np.uint8),
        below(255, 12, 64, 256).astype(np.uint8),
    ),
    "matmul decode q x kt": lambda: op("MatMul", normal(1, 32, 1, 128), normal(1, 32, 128, 4096)),
    "matmul gram": lambda: op("MatMul", normal(16, 262144), normal(262144, 16)),
    "tied embedding": lambda: graph(
        [
            node("Gather", ["e", "i"], ["g"]),
            node("Transpose", ["e"], ["t"]),
            node("MatMul", ["g", "t"], ["y"]),
        ],
        {"i": ints(5)},
        {"e": normal(32000, 512)},
    ),
    "gather int8 embedding": lambda: graph(
        [node("DequantizeLinear", ["e", "s"], ["d"]), node("Gather", ["d", "i"], ["y"])],
        {"i": below(32000, 128)},
        {"e": below(100, 32000, 512).astype(np.int8), "s": np.float32(0.1)},
    ),
    "kv concat": lambda: op("Concat", normal(1, 8, 4096, 128), normal(1, 8, 1, 128), axis=2),
    "kv scatter": lambda: op(
        "TensorScatter", normal(1, 8, 4096, 128), normal(1, 8, 1, 128), ints(7), opset=24
    ),
    "gqa prefill 2048": lambda: op(
        "GroupQueryAttention",
        normal(1, 2048, 512),
        normal(1, 2048, 128),
        normal(1, 2048, 128),
        None,
        None,
        np.array([2047], np.int32),
        np.array(2048, np.int32),
        outputs=3,
        num_heads=8,
        kv_num_heads=2,
        domain="com.microsoft",
    ),
    "pairwise distances": lambda: graph(
        [
            node("Sub", ["a", "b"], ["d"]),
            node("Mul", ["d", "d"], ["s"]),
            node("ReduceSum", ["s", "ax"], ["y"]),
        ],
        {"a": normal(1024, 1, 3), "b": normal(1, 1024, 3)},
        {"ax": ints(2)},
    ),
    "multinomial 1000 of 50k": lambda: op("Multinomial", normal(1, 50000), sample_size=1000),
    "unique rows": lambda: op("Unique", below(30, 50000, 3), outputs=4, axis=0),
    "topk axis 0": lambda: op("TopK", normal(8400, 80), Const(ints(10)), outputs=2, axis=0),
    "maxunpool": lambda: op(
        "MaxUnpool",
        normal(1, 64, 64, 64),
        (np.arange(64**3) * 4).reshape(1, 64, 64, 64),
        kernel_shape=[2, 2],
        strides=[2, 2],
    ),
    "hardmax": lambda: op("Hardmax", normal(2048, 1024)),
    "logsumexp": lambda: op("ReduceLogSumExp", normal(2048, 1024), Const(ints(1))),
    "lstm short sequences": lambda: op(
        "LSTM",
        normal(500, 4, 256),
        Const(normal(1, 1024, 256) * 0.05),
        Const(normal(1, 1024, 256) * 0.05),
        None,
        np.array([20, 30, 40, 50], np.int32),
        hidden_size=256,
    ),
    "roialign one big box": uneven_regions,
    "symbolic softmax last 2": lambda: op("Softmax", normal(500000, 2), shapes={"x0": ["a", "b"]}),
    "symbolic transpose hwc": lambda: op(
        "Transpose", normal(1, 1080, 1920, 3), perm=[0, 3, 1, 2], shapes={"x0": list("abcd")}
    ),
    "symbolic matmul 1 row": lambda: op(
        "MatMul", normal(1, 1, 1024), Const(weights(1024, 4096)), shapes={"x0": ["b", "t", 1024]}
    ),
    "symbolic matmul 1 column": lambda: op(
        "MatMul", normal(20000, 384), normal(384, 1), shapes={"x1": [384, "q"]}
    ),
    "symbolic conv 3x3 on 7x7": lambda: op(
        "Conv",
        normal(1, 512, 7, 7),
        Const(weights(512, 512, 3, 3)),
        pads=[1] * 4,
        shapes={"x0": ["n", 512, "h", "w"]},
    ),
    "symbolic conv 3x3 on 2x2": lambda: op(
        "Conv",
        normal(1, 512, 2, 2),
        Const(weights(512, 512, 3, 3)),
        pads=[1] * 4,
        shapes={"x0": ["n", 512, "h", "w"]},
    ),
    "symbolic attention decode": lambda: op(
        "Attention",
        normal(1, 16, 1, 64),
        normal(1, 16, 2048, 64),
        normal(1, 16, 2048, 64),
        opset=23,
        shapes={"x0": ["b", 16, "q", 64], "x1": ["b", 16, "t", 64], "x2": ["b", 16, "t", 64]},
    ),
    "symbolic resize by scale": lambda: op(
        "Resize",
        normal(1, 64, 80, 80),
        None,
        floats([1, 1, 2, 2]),
        mode="linear",
        shapes={"x0": ["n", 64, "h", "w"]},
    ),
    "symbolic resize aa": lambda: op(
        "Resize",
        uniform(1, 3, 1080, 1920),
        None,
        None,
        Const(ints(1, 3, 224, 224)),
        mode="linear",
        antialias=1,
        shapes={"x0": [1, 3, "h", "w"]},
    ),
    "maxpool 1d k101": lambda: op("MaxPool", normal(1, 1, 100000), kernel_shape=[101]),
    "conv depthwise 31x31": lambda: conv(
        (1, 128, 56, 56), (128, 1, 31, 31), group=128, pads=[15] * 4
    ),
    "col2im stride 2": lambda: op(
        "Col2Im",
        normal(1, 288, 1024),
        Const(ints(64, 64)),
        Const(ints(3, 3)),
        pads=[1] * 4,
        strides=[2, 2],
    ),
    "gru 5000x1x16": lambda: recurrent("GRU", 5000, 8, 16),
    "dft 1000 symbolic": lambda: op(
        "DFT", normal(1, 1000, 1), axis=1, opset=17, shapes={"x0": [1, "n", 1]}
    ),
    "reducesum middle axis": lambda: op("ReduceSum", normal(16, 256, 1024), Const(ints(1))),
}
