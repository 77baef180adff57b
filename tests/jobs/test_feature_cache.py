import pickle
import shutil
import sqlite3
from contextlib import closing

import diskcache
import numpy as np
import pytest

from fsl_jax import FewShotWarning, load_model
from fsl_jax.jobs import feature_cache as cache
from fsl_jax.labelling import embed_images
from tests.helpers import assert_close, count_embedded, finish, start, texture


def database():
    return cache.feature_folder() / "cache.db"


@pytest.fixture(autouse=True)
def _own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))


@pytest.fixture
def embed(backbone, monkeypatch):
    """Gives the features, and how many images the network saw."""
    model, counts = load_model(backbone), count_embedded(monkeypatch)

    def embed(images, model=model, **options):
        counts.clear()
        return embed_images(images, model, **options)[0], sum(counts)

    return embed


def test_features_go_by_content_and_model_not_by_path(embed, backbone, photos, tmp_path):
    first, count = embed(photos / "new")
    moved = shutil.copytree(photos / "new", tmp_path / "moved")
    again, recount = embed(moved)
    assert (count, recount) == (24, 0) and (first == again).all()
    texture(9, 9).save(moved / "a" / "5.png")
    assert embed(moved)[1] == 1
    assert embed(moved, load_model(backbone, framing="pad"))[1] == 24


def test_it_can_be_turned_off(embed, photos, monkeypatch):
    embed(photos / "new", cache=False)
    monkeypatch.setenv("FSL_JAX_CACHE_MB", "0")
    embed(photos / "new")
    assert not cache.feature_folder().exists()


@pytest.mark.slow
def test_it_keeps_to_its_limit_and_drops_the_oldest(embed, photos, monkeypatch):
    monkeypatch.setenv("FSL_JAX_CACHE_MB", "0.25")
    for name in "abcd":
        embed(photos / "new" / name)
    assert database().stat().st_size < 280_000
    assert (embed(photos / "new" / "d")[1], embed(photos / "new" / "a")[1]) == (0, 6)


@pytest.mark.slow
def test_a_damaged_entry_or_file_is_computed_again(embed, photos):
    sound = embed(photos / "new")[0]
    with closing(sqlite3.connect(database())) as connection, connection:
        connection.execute("UPDATE Cache SET value = zeroblob(length(value)) WHERE rowid = 3")
    features, count = embed(photos / "new")
    assert count == 1
    assert_close(features, sound)
    database().write_bytes(b"junk" * 9999)
    assert [embed(photos / "new")[1] for _ in range(2)] == [24, 0]


def test_an_unusable_folder_costs_only_a_warning(embed, photos, tmp_path):
    (tmp_path / "cache").write_text("a file")
    with pytest.warns(FewShotWarning, match="features are not cached"):
        assert embed(photos / "new")[1] == 24


@pytest.mark.slow
def test_two_processes_share_it(embed, backbone, photos, tmp_path):
    command = ["-m", "fsl_jax", "embed", photos, "--model", backbone, "--out"]
    for process in [start(*command, tmp_path / f"{n}.npz") for n in (0, 1)]:
        finish(process)
    features, count = embed(photos)
    assert count == 0
    for number in (0, 1):
        assert_close(np.load(tmp_path / f"{number}.npz")["features"], features)


@pytest.mark.parametrize("size", [13_000, 300_000])
def test_it_is_within_its_limit_at_its_peak(backbone, monkeypatch, size):
    monkeypatch.setenv("FSL_JAX_CACHE_MB", "2")
    store, sizes = cache.FeatureCache(load_model(backbone), []), []

    def measure(_=None):
        sizes.append(
            sum(f.stat().st_size for f in cache.feature_folder().rglob("*") if f.is_file())
        )

    store.put({"first": b"0"})
    store._opened()._con.set_trace_callback(measure)  # before each statement of SQL
    for batch in range(8):
        store.put({f"{batch} {number}": bytes(size) for number in range(40)})
        measure()
        assert store.get(f"{batch} 0") == bytes(size)
    assert 1e6 < max(sizes) <= 2e6


class Touches:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return self.path.touch, ()


def test_no_row_is_unpickled_and_an_earlier_caches_log_gives_way_to_a_journal(backbone, tmp_path):
    diskcache.Cache(cache.feature_folder()).close()
    store = cache.FeatureCache(load_model(backbone), [])
    store.put({"a": b"features"})
    with closing(sqlite3.connect(database())) as connection, connection:
        planted = pickle.dumps(Touches(tmp_path / "ran"))
        connection.execute("UPDATE Cache SET mode = 4, value = ?", [planted])
        journal = connection.execute("PRAGMA journal_mode").fetchone()
    assert store.get("a") is None and not (tmp_path / "ran").exists()
    assert journal == ("delete",)
