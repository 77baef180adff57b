"""Handwriting, classes that imitate another, and lists of pairs as data sets."""

import jax
import numpy as np
import pytest
from PIL import ImageOps

from fsl_jax import Dataset, InputError, Preprocessing, open_dataset
from fsl_jax.data.dataset import split_classes
from fsl_jax.episodes import EpisodeShape, ImageBank, sample_with_classes
from fsl_jax.training import plan
from tests.helpers import signature, write_glyphs, write_signatures


@pytest.fixture(scope="module")
def signatures(tmp_path_factory):
    return write_signatures(tmp_path_factory.mktemp("signatures"), range(8), 3, 2)


def test_strokes_lose_the_pen_and_keep_the_hand():
    def strokes(image):
        return Preprocessing(36, "strokes", width=72).apply(image).astype(float)

    usual = strokes(signature(1, 0))
    other_hand = np.abs(strokes(signature(1, 0, forged=True)) - usual).mean()
    pens = [signature(1, 0, pen=pen) for pen in [("#88f", 2), ("navy", 5)]]
    for image in [*pens, ImageOps.invert(pens[0]), ImageOps.expand(pens[1], 60, "white")]:
        assert np.abs(strokes(image) - usual).mean() < other_hand / 2
    assert not strokes(signature(1, 0, pen=("white", 1))).any()


def test_writing_is_neither_squared_nor_mirrored_and_impostors_follow_their_class(signatures):
    data = open_dataset(signatures, impostors="_FORG")
    assert data.with_impostors(["003"]) == ["003", "003_forg"] and len(data.splits["all"]) == 8
    for colour in (None, "grey"):
        chosen = plan("siamese", data, way=2, shot=1, colour=colour)
        assert chosen.preprocessing.shape == (72, 144, 1)
        assert (chosen.recipe.flip, chosen.recipe.chosen_on) == (False, "pairs")
    for settings, cause in [({"train_shot": 2}, "stands alone"), ({"orientations": 4}, "square")]:
        with pytest.raises(InputError, match=cause):
            plan("siamese", data, way=2, shot=1, **settings)
    with pytest.raises(InputError, match="no class has a name that ends in _fake"):
        open_dataset(signatures, impostors="_fake")
    assert split_classes(open_dataset(signatures, impostors=""), 2, 0)


@pytest.mark.parametrize("forms", ["{} {}_forg", "{} {}-f", "{} {}F", "{}_real forged_{}"])
def test_related_classes_never_straddle_a_split(forms):
    def data(splits=None):
        names = [form.format(n) for n in range(10, 20) for form in forms.split()]
        splits = splits and {split: names[part] for split, part in splits.items()}
        return Dataset.from_arrays(np.zeros((20, 8, 8), np.uint8), names, splits=splits)

    with pytest.raises(InputError, match="look related, and would be in different splits"):
        split_classes(data(), 2, 0)
    assert split_classes(data({"val": slice(4), "test": slice(4, 8)}), 2, 0)


@pytest.mark.parametrize("names", ["cat cat_toy dog dog_toy", "plant fake_plant tree"])
def test_ordinary_names_that_share_a_part_are_classes(tmp_path, names):
    assert len(open_dataset(write_glyphs(tmp_path, names.split(), 2)).sizes) == len(names.split())


def test_a_few_longer_names_are_no_relation():
    names = [*"abcdefghijkl", "a_eggs", "b_eggs"]
    assert split_classes(Dataset.from_arrays(np.zeros((14, 8, 8), np.uint8), names), 2, 0)


def test_an_episode_sets_each_class_beside_its_own_impostors():
    counts, impostors = np.array([3, 4, 3]), np.array([2, 0, 1])
    owners = np.concatenate([np.arange(3).repeat(counts), 10 + np.arange(3).repeat(impostors)])
    bank = ImageBank(owners.reshape(-1, 1, 1, 1).astype(np.uint8), counts, counts, impostors)
    draw = jax.jit(lambda key: sample_with_classes(key, bank, EpisodeShape(2, 1, 2)))
    for seed in range(10):
        episode, classes = draw(jax.random.key(seed))
        shown = np.rint(255 * episode.support.ravel())
        assert classes.tolist() == [*shown[:2], -1, -1, -1, -1]
        assert np.rint(255 * episode.query.ravel()).tolist() == shown[episode.labels].tolist()
        for own, imitations in zip(shown[:2], shown[2:].reshape(2, 2), strict=True):
            assert set(imitations) <= ({10, 12} if own == 1 else {10 + own})


def test_a_list_of_pairs_gives_classes_and_impostors(signatures, tmp_path):
    def opened(*rows):
        lines = [f"{signatures}/{a}.png;{signatures}/{b}.png;{same}" for a, b, same in rows]
        (tmp_path / "pairs.csv").write_text("\n".join(["Pairs", "Image 1;Image 2;Same", *lines]))
        return open_dataset(tmp_path / "pairs.csv")

    rows = [("000/0", "000/1", 1), ("000/1", "000/2", "yes"), ("001/0", "001/1", 1)]
    rows += [("000_forg/0", "000/2", 0), ("000/0", "001/0", 0)]
    data = opened(*rows)
    first, second = data.splits["all"]
    assert data.sizes_of(data.with_impostors([first, second])) == {
        first: 3,
        second: 2,
        data.impostors[first]: 1,
    }
    with pytest.raises(InputError, match="differ, but same pairs join them"):
        opened(*rows, ("000/0", "000/2", 0))


def test_forgeries_are_not_measured_as_classes(refusal, signatures):
    job = ["evaluate", "--data", signatures, "--way", 2, "--shot", 1, "--episodes", 2]
    assert "give --impostors _forg" in refusal(*job)
