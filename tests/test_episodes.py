import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given, strategies as st

from fsl_jax.augment import Augmentation, augment, orient
from fsl_jax.episodes import (
    EpisodeShape,
    ImageBank,
    embed_episode,
    sample_episode,
    sample_indices,
    sample_mask,
    sample_with_classes,
)
from fsl_jax.errors import InputError
from tests.helpers import assert_close, noise

SHAPE = EpisodeShape(way=3, shot=1, query=2)
sample = jax.jit(sample_indices, static_argnums=(3, 4, 5))
traced = jax.jit(sample_episode, static_argnums=2)


def many(counts, groups, *options):
    keys = jax.random.split(jax.random.key(0), 3000)
    return jax.device_get(jax.vmap(lambda key: sample(key, counts, groups, SHAPE, *options))(keys))


@given(st.integers(0, 999), st.lists(st.integers(3, 9), min_size=5, max_size=5))
def test_an_episode_has_distinct_images_of_distinct_classes(seed, counts):
    indices, _ = sample(jax.random.key(seed), np.array(counts), np.zeros(5), SHAPE)
    classes = np.arange(5).repeat(counts)[indices]
    assert len(np.unique(indices)) == 9
    assert (classes == classes[:, :1]).all() and len(set(classes[:, 0])) == 3


def test_every_image_is_used_and_bigger_classes_are_not_favoured():
    counts = np.array([3, 3, 3, 4, 12])
    indices, _ = many(counts, np.zeros(5))
    expected = 3000 * 3 / 5 / counts.repeat(counts)
    for position in range(3):
        np.testing.assert_allclose(np.bincount(indices[:, :, position].ravel()), expected, 0.25)


def test_a_share_of_episodes_stays_in_one_group_and_one_orientation():
    indices, turns = many(np.full(40, 3), np.arange(40) // 4, 8, 0.5)
    within = (np.ptp(indices // 12, axis=(1, 2)) == 0) & (np.ptp(turns, axis=1) == 0)
    assert within.mean() == pytest.approx(0.5, abs=0.04)


def test_all_images_of_a_class_turn_together_and_labels_name_their_row():
    pictures = np.random.default_rng(0).integers(0, 256, (4, 5, 5, 1), np.uint8)
    bank = ImageBank(pictures.repeat(3, axis=0), np.full(4, 3), np.zeros(4))
    episode = sample_episode(jax.random.key(1), bank, SHAPE, orientations=8)
    np.testing.assert_array_equal(episode.query, episode.support[episode.labels, 0])
    assert 0.5 < episode.query.max() <= 1
    embedded = embed_episode(jax.vmap(jnp.ravel), episode)
    np.testing.assert_array_equal(embedded.support, episode.support.reshape(3, 1, 25))


def test_a_flip_never_makes_one_turn_of_a_class_into_another():
    pictures = np.random.default_rng(0).integers(0, 256, (4, 5, 5, 1), np.uint8)
    bank = ImageBank(pictures.repeat(3, axis=0), jnp.full(4, 3), np.zeros(4))
    options = {"orientations": 4, "augmentation": Augmentation(flip=True)}
    keys = jax.random.split(jax.random.key(0), 8)
    episodes, numbers = jax.vmap(lambda key: sample_with_classes(key, bank, SHAPE, **options))(keys)
    seen = set()
    for image, number in zip(episodes.support.reshape(-1, 5, 5, 1), numbers.ravel(), strict=True):
        turn, label = divmod(int(number), 4)
        upright, picture = np.rot90(255 * image, -turn), pictures[label]
        sides = [np.allclose(upright, side, atol=0.01) for side in (picture, np.fliplr(picture))]
        seen.add((turn % 2, sides.index(True)))
    assert len(seen) == 4


@pytest.mark.parametrize("orientation", range(8))
def test_orientations_are_numpys_turns_and_mirrors(orientation):
    image = noise(4, 4, 2)
    turned = np.rot90(image, orientation % 4)
    expected = np.fliplr(turned) if orientation >= 4 else turned
    np.testing.assert_array_equal(orient(image, jnp.array(orientation)), expected)


def test_a_shift_moves_a_dot_up_to_its_limit_and_no_farther():
    image, keys = jnp.zeros((21, 21, 1)).at[10, 10].set(1), jax.random.split(jax.random.key(0), 99)
    moved = jax.vmap(lambda key: augment(key, image, Augmentation(shift=0.2)))(keys)
    assert_close(moved.sum((1, 2, 3)), np.ones(99))
    assert 3.5 < np.abs(moved.sum((2, 3)) @ np.arange(-10, 11)).max() <= 0.2 * 21


def test_a_flip_mirrors_some_images_and_leaves_the_rest():
    image, keys = noise(6, 6, 3), jax.random.split(jax.random.key(0), 40)
    results = jax.vmap(lambda key: augment(key, image, Augmentation(flip=True)))(keys)
    kept, mirrored = (sum(np.allclose(r, x) for r in results) for x in (image, image[:, ::-1]))
    assert kept + mirrored == 40 and min(kept, mirrored) > 10


def test_a_crop_is_a_square_within_the_image_and_within_its_limit():
    places, keys = np.indices((11, 11), np.float32).T, jax.random.split(jax.random.key(0), 99)
    crops = np.array(jax.vmap(lambda key: augment(key, places, Augmentation(crop=0.4)))(keys))
    first, last = crops[:, 0, 0], crops[:, -1, -1]
    assert_close(crops[:, 5, 5], (first + last) / 2)  # an extended edge would bend it
    assert_close(*(last - first).T)
    assert 6 <= (last - first).min() < 6.3 and first.max() > 3


def test_jitter_changes_brightness_within_its_limit_and_never_the_hue():
    image = np.full((4, 4, 3), [0.4, 0.3, 0.2], np.float32)
    keys = jax.random.split(jax.random.key(0), 99)
    results = np.array(jax.vmap(lambda key: augment(key, image, Augmentation(jitter=0.3)))(keys))
    assert 0.27 < np.abs(results.mean(axis=(1, 2, 3)) / 0.3 - 1).max() <= 0.3
    red, green, blue = results[:, 0, 0].T
    assert_close(red - green, green - blue)
    assert np.std((red - blue) / green) > 0.1


def numbered(counts, dtype=np.uint8):
    """Each image is its class's number, from 1."""
    images = np.arange(1, len(counts) + 1).repeat(counts).reshape(-1, 1, 1, 1).astype(dtype)
    return ImageBank(images, np.array(counts), np.zeros(len(counts)))


@pytest.mark.parametrize(
    ("bank", "cause"),
    [
        (numbered([3, 2, 3, 3]), "class 1 of the bank has 2 image"),
        (numbered([3, 3]), "the bank only 2"),
        (numbered([3, 3, 3])._replace(counts=np.array([3, 3, 4])), "add up to 10"),
        (numbered([3, 3, 3], np.int32), "uint8 or floats"),
    ],
)
def test_a_bank_that_cannot_fill_an_episode_is_refused(bank, cause):
    with pytest.raises(InputError, match=cause):
        jax.jit(lambda key: sample_episode(key, bank, SHAPE))(jax.random.key(0))


@given(st.integers(0, 999), st.permutations([0, 1, 2, 5, 7]), st.booleans())
def test_traced_counts_never_give_another_classs_image(seed, counts, with_empty):
    counts = [{1: 0, 2: 0, 7: 10}.get(n, n) for n in counts] if with_empty else counts
    episode = traced(jax.random.key(seed), numbered(counts, np.float32), SHAPE)
    rows = np.concatenate([episode.support.reshape(3, 1), episode.query.reshape(3, 2)], axis=1)
    assert (rows == rows[:, :1]).all()
    assert sorted([0, *counts][int(number)] for number in rows[:, 0]) == sorted(counts)[-3:]


def test_only_bytes_are_scaled():
    of_bytes, of_floats = (
        traced(jax.random.key(0), numbered([5, 5, 5, 0, 0], dtype), SHAPE)
        for dtype in (np.uint8, np.float32)
    )
    assert sorted(of_floats.support.ravel()) == [1, 2, 3]
    assert_close(255 * of_bytes.support, of_floats.support)


def test_masks_have_every_way_and_every_shot_equally_often():
    shape = EpisodeShape(6, 4, 1, min_way=3, min_shot=2)
    keys = jax.random.split(jax.random.key(0), 4000)
    masks = np.array(jax.vmap(lambda key: sample_mask(key, shape))(keys))
    shots = masks.sum(axis=2)
    assert (masks == (np.arange(4) < shots[..., None])).all()
    np.testing.assert_allclose(np.bincount((shots > 0).sum(axis=1)), [0] * 3 + [1000] * 4, 0.1)
    np.testing.assert_allclose(np.bincount(shots[:, :3].ravel()), [0, 0, 4000, 4000, 4000], 0.1)
    assert np.ptp(shots[:, :3], axis=1).any()
    with pytest.raises(InputError, match="min_way must be from 2 to 6"):
        EpisodeShape(6, 4, 1, min_way=7)


def test_a_sweep_over_augmentations_is_one_vmap():
    settings = [
        Augmentation(),
        Augmentation(0.2, 0.1, 0.05, True, 0.3, 0.4),
        Augmentation(flip=True),
    ]
    image, keys = np.abs(noise(8, 8, 3)).clip(0, 1), jax.random.split(jax.random.key(0), 4)
    each = jax.jit(jax.vmap(augment, (0, None, None)), static_argnums=2)
    stacked = jax.tree.map(lambda *values: np.array(values), *settings)
    swept = jax.jit(jax.vmap(lambda one: jax.vmap(augment, (0, None, None))(keys, image, one)))
    assert_close(swept(stacked), np.stack([each(keys, image, one) for one in settings]))

    def episode_with(shift):
        bank, distortion = numbered([3, 3, 3]), Augmentation(shift=shift)
        return sample_episode(keys[0], bank, SHAPE, augmentation=distortion).query

    assert jax.eval_shape(jax.vmap(episode_with), np.zeros(2)).shape == (2, 6, 1, 1, 1)


def test_jitter_keeps_a_standardised_image():
    image = noise(6, 6, 3)
    assert_close(augment(jax.random.key(0), image, Augmentation(jitter=0.001)), image, 0.01)


def test_a_shift_alone_is_by_whole_pixels():
    image, keys = noise(9, 8, 1), jax.random.split(jax.random.key(0), 5)
    shifted = jax.jit(jax.vmap(lambda key: augment(key, image, Augmentation(shift=0.3, flip=True))))
    assert np.isin(found := shifted(keys), image).all() and (found != image).any()
