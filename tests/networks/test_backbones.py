import flax.linen as nn
import jax
import numpy as np
import pytest

from fsl_jax import InputError
from fsl_jax.episodes import ImageBank
from fsl_jax.methods import Prototypical, Relation, Siamese, Triplet, initialise
from fsl_jax.networks import (
    Conv4,
    Conv7,
    PooledConv4,
    PooledResNet12,
    ResNet7,
    ResNet12,
    SmallSiamese,
)
from fsl_jax.networks.pooling import overlapping_max_pool
from fsl_jax.training import Recipe, initial_state, make_step
from tests.helpers import assert_close, noise

RECIPE = Recipe(
    steps=60,
    episodes_per_step=1,
    train_way=4,
    orientations=1,
    optimiser="adam",
    affine=0.0,
    shift=0.0,
    elastic=0.0,
)


@pytest.mark.parametrize(
    ("method", "shape"),
    [
        (Relation(Conv4(8)), (47, 47, 3)),
        (Prototypical(PooledConv4(8)), (16, 16, 3)),
        (Relation(Conv7(8), cosine_weight=0.03), (28, 28, 1)),
        (Triplet(ResNet12(4)), (20, 20, 3)),
        (Siamese(SmallSiamese(), mining="random"), (28, 28, 1)),
    ],
    ids=["conv4", "conv4-pooled", "conv7", "resnet12", "small-siamese"],
)
@pytest.mark.slow
def test_each_backbone_trains(method, shape):
    rng = np.random.default_rng(0)
    images = rng.integers(0, 64, (4, 3, *shape))
    for number, (y, x) in enumerate(np.ndindex(2, 2)):  # each class has its own bright quarter
        half = shape[0] // 2
        images[number, :, y * half : (y + 1) * half, x * half : (x + 1) * half] += 128
    bank = ImageBank(images.reshape(12, *shape).astype(np.uint8), np.full(4, 3), np.zeros(4))
    state, step, losses = initial_state(method, RECIPE, shape), make_step(method, RECIPE), []
    for _ in range(RECIPE.steps):
        state, metrics = step(state, bank)
        losses.append(float(metrics["loss"][0]))
    assert np.mean(losses[-10:]) < 0.75 * np.mean(losses[:3])


@pytest.mark.parametrize(
    ("encoder", "image", "output"),
    [
        (Conv4(), (28, 28, 1), (5, 5, 64)),
        (Conv4(), (84, 84, 3), (19, 19, 64)),
        (PooledConv4(), (28, 28, 1), (64,)),
        (ResNet12(), (84, 84, 3), (5, 5, 640)),
        (PooledResNet12(), (84, 84, 3), (640,)),
        (ResNet7(), (32, 32, 3), (256,)),
    ],
)
def test_output_shapes_are_the_papers(encoder, image, output):
    result, _ = jax.eval_shape(encoder.init_with_output, jax.random.key(0), np.zeros((2, *image)))
    assert result.shape == (2, *output)


@pytest.mark.parametrize(("size", "window"), [(9, 3), (10, 3), (10, 4)])
def test_overlapping_pooling_matches_flaxs(size, window):
    maps = noise(2, size, size + 1, 3)
    assert_close(overlapping_max_pool(maps, window, 2), nn.max_pool(maps, (window, window), (2, 2)))


def test_the_small_siamese_encoder_has_the_reference_layers_and_drops_out_only_in_training():
    encoder, images = SmallSiamese(), np.ones((2, 28, 28, 1), np.float32)
    variables = jax.jit(encoder.init)(jax.random.key(0), images)
    kernels = [layer["kernel"].shape for layer in variables["params"].values()]
    assert kernels == [(5, 5, 1, 128), (2048, 512), (512, 128), (128, 2)]
    for train in (False, True):
        twins = encoder.apply(variables, images, train, rngs={"dropout": jax.random.key(0)})
        assert np.allclose(*twins) != train


def test_a_backbone_that_does_not_fit_the_head_is_refused_with_both_shapes():
    with pytest.raises(InputError, match=r"shape \(2,\).*shape \(4, 4, channels\)"):
        jax.eval_shape(lambda: initialise(Relation(SmallSiamese()), jax.random.key(0), (28, 28, 1)))
