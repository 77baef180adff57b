import json
import shutil

import pytest
from hypothesis import given, settings, strategies as st

from fsl_jax import FewShotWarning, compare, load_model
from fsl_jax.labelling import compare_pairs, search
from tests.helpers import SKETCHES, count_embedded, texture


@pytest.fixture
def gallery(photos, tmp_path, monkeypatch):
    monkeypatch.setattr("fsl_jax.jobs.search.SHELF", 4)
    return shutil.copytree(photos / "examples", tmp_path / "gallery")


@pytest.mark.parametrize("taught", [False, True])
def test_the_matches_are_the_best_by_compare(gallery, photos, backbone, taught):
    query, model = photos / "new" / "b" / "5.png", load_model(backbone)
    support = photos / "new" if taught else None
    pairs = [(query, path) for path in sorted(gallery.glob("*/*"))]
    answers = compare_pairs(pairs, model, support=support)
    ranked = sorted(zip(pairs, answers, strict=True), key=lambda row: -row[1].score)
    for _ in ("reads the files", "reads the shelves"):
        ((path, matches),) = search(query, gallery, model, top_k=7, support=support)
        assert path == str(query)
        assert matches == [(str(p[1]), pytest.approx(a.score, abs=1e-5)) for p, a in ranked[:7]]


def test_a_changed_or_broken_file_is_noticed_and_only_it_is_embedded(
    gallery, backbone, monkeypatch
):
    query, model = texture(7, 0), load_model(backbone)
    search(query, gallery, model)
    query.save(gallery / "c" / "1.png")
    (gallery / "a" / "0.png").write_text("broken")
    embedded = count_embedded(monkeypatch)
    for _ in range(2):
        with pytest.warns(FewShotWarning, match="skipped 1 file"):
            ((_, matches),) = search(query, gallery, model, top_k=99, skip_unreadable=True)
        assert matches[0] == (str(gallery / "c" / "1.png"), pytest.approx(1)) and len(matches) == 19
    assert sum(embedded) == 3  # the query twice


def test_the_command_uses_a_learned_similarity_and_names_stay_text(cli, tmp_path):
    gallery, query = tmp_path / "<b>gallery", SKETCHES / "new" / "a.png"
    shutil.copytree(SKETCHES / "examples", gallery)
    job = ["search", query, "--in", gallery, "--top-k", 2, "--report", tmp_path / "found.html"]
    (found,) = json.loads(cli(*job, "--format", "json")[1])
    for match in found["matches"]:
        assert "/moon/" in match["path"]
        assert match["score"] == pytest.approx(compare(query, match["path"]).score, abs=1e-4)
    page = (tmp_path / "found.html").read_text()
    assert page.count("<img") == 3 and "<b>gallery" not in page
    assert len(cli(*job)[1].splitlines()) == 3


def test_a_query_is_not_its_own_match_but_a_copy_is(gallery, backbone):
    model, query = load_model(backbone), gallery / "b" / ".." / "a" / "0.png"
    copy = shutil.copy(query, gallery / "copy.png")
    ((_, matches),) = search(query, gallery, model, top_k=3)
    assert len(matches) == 3 and matches[0].path == str(copy) and matches[1].score < 0.99999
    in_memory = [texture(0, number) for number in range(3)]
    ((_, matches),) = search(in_memory[1], in_memory, model)
    assert {match.path for match in matches} == {"<image 0>", "<image 2>"}


@settings(max_examples=5)
@given(st.lists(st.integers(0, 19), min_size=2, max_size=4, unique=True))
def test_a_list_ignores_the_other_queries(photos, backbone, numbers):
    model, files = load_model(backbone), sorted(photos.glob("examples/*/*"))
    together = search([files[number] for number in numbers], files, model)
    ((path, alone),) = search(files[numbers[-1]], files, model)
    assert together[-1] == (path, [(m.path, pytest.approx(m.score, abs=1e-5)) for m in alone])
