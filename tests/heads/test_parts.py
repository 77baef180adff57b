import numpy as np
import pytest
from hypothesis import given, strategies as st

from fsl_jax import Features, InputError
from fsl_jax.heads import Parts
from fsl_jax.heads.parts import example_scores, matched_places
from tests.helpers import assert_close, noise, unit


def scenes(examples, labels, seed=0):
    """Clutter, with the top left quarter of an example in the bottom right quarter."""
    maps = [noise(len(labels), *each.shape[1:], seed=seed + 100) for each in examples.maps]
    for scene, example in zip(maps, examples.maps, strict=True):
        scene[:, 2:, 2:] = example[labels, :2, :2]
    return Features(maps=tuple(maps))


def catalogue(count, seed=0):
    return Features(maps=(noise(count, 4, 4, 24, seed=seed), noise(count, 4, 4, 16, seed=seed + 1)))


@given(st.integers(0, 99))
def test_scores_are_those_of_a_plain_loop(seed):
    examples, queries, labels = catalogue(4, seed), catalogue(2, seed + 2), np.array([0, 1, 1, 2])
    head, expected = Parts(axes=8, best=3), np.zeros((2, 4))
    for known, asked in zip(examples.maps, queries.maps, strict=True):
        rows = known.reshape(64, -1)
        _, singular, axes = np.linalg.svd(rows - rows.mean(axis=0), full_matrices=False)
        projection = axes[:8].T / np.sqrt(singular[:8])
        for q, e in np.ndindex(2, 4):
            a, b = (
                unit((m.reshape(16, -1) - rows.mean(0)) @ projection) for m in (known[e], asked[q])
            )
            expected[q, e] += np.mean(sorted(max(x @ y for y in b) for x in a)[-3:]) / 2
    by_class = np.stack([expected[:, labels == label].max(axis=1) for label in range(3)], axis=1)
    assert_close(head.score(head.fit(examples, labels, 3), queries), by_class, 2e-3)


def test_a_short_list_finds_a_part_among_many_examples_and_says_where():
    examples, head = catalogue(40), Parts(best=4, shortlist=3)
    state, asked = head.fit(examples, np.arange(40), 40), scenes(examples, np.arange(40))
    assert head.score(state, asked).argmax(axis=1).tolist() == list(range(40))
    assert example_scores(head, state, asked[7].maps).argmax() == 7
    _, places = matched_places(state, asked[7].maps, 7, 4)
    assert sorted(places.tolist()) == [[2, 2], [2, 3], [3, 2], [3, 3]]


def test_a_query_does_not_depend_on_the_others():
    examples, head = catalogue(20), Parts(best=4, shortlist=3)
    state, asked = head.fit(examples, np.arange(20), 20), scenes(examples, np.arange(5))
    np.testing.assert_array_equal(head.score(state, asked)[3:4], head.score(state, asked[3:4]))


def test_vectors_alone_are_refused():
    with pytest.raises(InputError, match="needs feature maps"):
        Parts().fit(Features(noise(2, 4)), np.arange(2), 2)
