import numpy as np
import pytest

from .cases import Checker, rand, tf

ops = tf.raw_ops
TRANSFORMS = np.float32(
    [
        [0.83, -0.61, 1.27, 0.59, 0.91, -2.13, 0.011, -0.023],
        [3.25, 0, -17.5, 0, -2.75, 9.5, 0, 0],  # has ties, and goes round several times
        [1, 0, 0, 0, 1, 0, -0.5, 0],  # takes a column to infinity
    ]
)
KERNELS = [
    "lanczos1",
    "lanczos3",
    "lanczos5",
    "gaussian",
    "box",
    "triangle",
    "keyscubic",
    "mitchellcubic",
]


@pytest.mark.parametrize("interpolation", ["NEAREST", "BILINEAR"])
def test_projective_transforms(check, interpolation):
    def function(images, transforms):
        options = {"output_shape": [7, 9], "fill_value": 2.0, "interpolation": interpolation}
        return [
            ops.ImageProjectiveTransformV3(
                images=images, transforms=transforms, fill_mode=mode, **options
            )
            for mode in ("CONSTANT", "NEAREST", "REFLECT", "WRAP")
        ]

    runs = [[rand(3, 5, 4, 2), TRANSFORMS], [rand(2, 1, 6, 2), TRANSFORMS[:1]]]
    check.every_size(function, [[None, None, None, 2], [None, 8]], runs)


def test_a_projective_transform_of_bytes(check):
    def function(images):
        return ops.ImageProjectiveTransformV2(
            images=images,
            transforms=TRANSFORMS[:1],
            output_shape=tf.shape(images)[1:3],
            interpolation="BILINEAR",
        )

    check(function, rand(2, 6, 5, 3, dtype=np.uint8), shapes=[[2, 6, 5, 3]])


def test_transforms_that_do_not_fit_the_batch():
    def function(images):
        return ops.ImageProjectiveTransformV2(
            images=images, transforms=TRANSFORMS, output_shape=[2, 2], interpolation="NEAREST"
        )

    Checker("ref").refuses("3 transforms for 2 images", function, rand(2, 3, 3, 1))


def scaled(images, scale, translation, **options):
    return ops.ScaleAndTranslate(
        images=images, size=[5, 11], scale=scale, translation=translation, **options
    )


@pytest.mark.parametrize("antialias", [False, True])
@pytest.mark.parametrize("kernel", KERNELS)
def test_the_kernels_of_scale_and_translate(kernel, antialias):
    def function(images):
        return scaled(images, [0.3, 1.7], [0.4, 1.1], kernel_type=kernel, antialias=antialias)

    Checker("ref")(function, rand(2, 19, 5, 2))


def test_scales_that_are_inputs(check):
    def inputs(height, scale):
        return [rand(1, height, 6, 2), np.float32([scale, 2]), np.float32([-0.5, 0.25])]

    check.every_size(scaled, [[1, None, 6, 2], [2], [2]], [inputs(30, 0.2), inputs(3, 1.5)])
    check.refuses("must be positive", scaled, *inputs(3, 0))


def test_resizing_with_antialiasing(check):
    def function(images):
        return tf.image.resize(images, [4, 6], antialias=True)

    runs = [[rand(1, 17, 4, 3)], [rand(2, 8, 30, 3)]]
    check.every_size(function, [[None, None, None, 3]], runs)
