import numpy as np
import pytest

from .cases import rand, tf

ops = tf.raw_ops
IMAGES = rand(2, 3, 4, 6)


@pytest.mark.parametrize(("training", "factor"), [(False, 1.0), (True, 1.0), (True, 0.25)])
def test_fused_batch_norm(check, training, factor):
    def norm(x, scale, offset, mean, variance):
        return ops.FusedBatchNormV3(
            x=x, scale=scale, offset=offset, mean=mean, variance=variance,
            is_training=training, exponential_avg_factor=factor,
        )[:3]  # fmt: skip

    check(norm, IMAGES, rand(6), rand(6) + 1, rand(6) - 1, rand(6) ** 2 + 0.5)


def test_fused_batch_norm_near_a_large_mean(check):
    def norm(x):
        return ops.FusedBatchNormV3(
            x=x, scale=[3000.3], offset=[0.01], mean=[1000.1], variance=[1.0], is_training=False
        )[0]

    check(norm, np.float32([1000.1, 1000.1001, 1000.0999]).reshape(1, 1, 3, 1))


def test_lrn(check):
    check(lambda x: [tf.nn.lrn(x), tf.nn.lrn(x, 1, 2.0, 0.3, 0.75)], IMAGES)


@pytest.mark.parametrize("options", [{}, {"num_bits": 4, "narrow_range": True}])
def test_fake_quantization(check, options):
    def quantized(x, low, high):
        q = tf.quantization
        return [
            q.fake_quant_with_min_max_args(x, -0.7, 1.1, **options),
            q.fake_quant_with_min_max_vars(x, low[0], high[0], **options),
            q.fake_quant_with_min_max_vars(x, low[3], high[3], **options),
            q.fake_quant_with_min_max_vars_per_channel(x, low, high, **options),
        ]

    low, high = np.float32([[-1, 0.2, -2, 0, -0.1, -6], [0.6, 1, -0.5, 0, 3, 5]])
    check(quantized, IMAGES, low, high)


@pytest.mark.parametrize(
    "options",
    [{}, {"signed_input": False}, {"narrow_range": True, "num_bits": 3, "round_mode": "HALF_UP"}],
)
def test_quantize_and_dequantize(check, options):
    def quantized(x):
        ends = {"input_min": [-1, 0, -0.2], "input_max": [0.5, 1, 2.0]}
        whole = {"input_min": -0.9, "input_max": 0.4}
        return [
            ops.QuantizeAndDequantizeV4(input=x, **whole, **options),
            ops.QuantizeAndDequantizeV2(input=x, **whole, range_given=True, **options),
            ops.QuantizeAndDequantizeV3(input=x, **ends, num_bits=5, axis=1),
            ops.QuantizeAndDequantizeV3(input=x, **ends, num_bits=5, axis=1, range_given=False),
        ]

    check(quantized, IMAGES)
