import itertools
import json

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings, strategies as st
from PIL import Image
from sklearn.metrics import roc_auc_score

from fsl_jax import Classifier, FewShotWarning, compare, compare_pairs, load_model
from fsl_jax.labelling import verify
from tests.helpers import SKETCHES, count_embedded, texture, write_glyphs


@pytest.fixture
def pairs(tmp_path):
    """One of them is listed wrongly, so that no figure is simply 1."""
    files = sorted(write_glyphs(tmp_path, "abc", 2).glob("*/*.png"))
    listed = [(a, b, a.parent == b.parent) for a, b in itertools.combinations(files, 2)]
    return [*listed[:-2], (*listed[-2][:2], True), listed[-1]]


def test_the_figures_are_those_of_comparing_each_pair(pairs):
    model, truth = load_model("omniglot"), [same for _, _, same in pairs]
    answers = [compare(a, b, model) for a, b, _ in pairs]
    with pytest.warns(FewShotWarning, match="one image twice"):
        result = verify([*pairs, (pairs[0][0], pairs[0][0], True)], model)
    assert (result["pairs"], result["same"], result["left_out"]) == (15, 4, 1)
    assert result["roc_auc"] == pytest.approx(roc_auc_score(truth, [a.score for a in answers]))
    right = [answer.same == same for answer, same in zip(answers, truth, strict=True)]
    assert result["accuracy"] == pytest.approx(sum(right) / 15)
    assert result["ci95"] > 0.4  # six images make three separate pairs


def test_a_spreadsheets_list_gives_the_same_and_its_mistakes_are_named(
    pairs, cli, refusal, tmp_path
):
    table, rows = tmp_path / "pairs.csv", [f"{a};{b};{str(s).upper()}" for a, b, s in pairs]
    table.write_text("\n".join(["My pairs", "", "Image 1;Image 2;Same", *rows, ";;"]))
    status, out, _ = cli("evaluate", "--pairs", table, "--json")
    assert (status, json.loads(out)) == (0, verify(pairs))
    assert "15 pairs, 4 of the same class" in cli("evaluate", "--pairs", table)[1]
    assert "does not go with --head" in refusal("evaluate", "--pairs", table, "--head", "lda")
    for content, cause in {
        "a,b,same\na/0.png,a/1.png,maybe": "line 2",
        "a,b,same\na/0.png,,1": "a second image",
        "a,b,same\na/0.png,a/1.png,1": "pairs of different ones",
        "a,b,label\na/0.png,a/1.png,1": "one named same",
    }.items():
        table.write_text(content)
        assert cause in refusal("evaluate", "--pairs", table)


def test_pairs_of_the_models_own_training_classes_are_left_out(tiny_run, drawings):
    splits = json.loads((tiny_run / "splits.json").read_text())

    def pairs_of(split):
        a, b = (drawings / name for name in splits[split][:2])
        return [(a / "0.png", a / "1.png", True), (a / "0.png", b / "0.png", False)]

    with pytest.warns(FewShotWarning, match=r"left out 2 pairs, since the model"):
        assert verify([*pairs_of("train"), *pairs_of("test")], tiny_run)["pairs"] == 2


def test_a_list_gives_a_row_for_each_pair_and_embeds_each_image_once(
    pairs, cli, tmp_path, monkeypatch
):
    table, model = tmp_path / "pairs.csv", load_model("omniglot")
    table.write_text("\n".join(["A\tB", *(f"{a}\t{b}" for a, b, _ in pairs)]))
    embedded = count_embedded(monkeypatch)
    rows = json.loads(cli("compare", "--pairs", table, "--json", "--no-cache")[1])
    assert sum(embedded) == 6
    for row, (a, b, _) in zip(rows, pairs, strict=True):
        expected = compare(a, b, model)
        assert (row["a"], row["b"], row["same"]) == (str(a), str(b), expected.same)
        assert row["score"] == pytest.approx(expected.score, abs=1e-4)
    assert len(cli("compare", "--pairs", table)[1].splitlines()) == 16


def test_skilled_impostors_are_measured_apart(cli, tmp_path):
    write_glyphs(tmp_path, ["a", "b"], 2)
    write_glyphs(tmp_path, ["a_forg"], 1, first=2)  # the very same character
    rows = ["a/0,a/1,1", "b/0,b/1,1", "a/0,b/0,0", "a/1,b/1,0", "a_forg/2,a/0,0"]
    (tmp_path / "pairs.csv").write_text("\n".join(["a,b,same", *rows]))
    job = ["--pairs", tmp_path / "pairs.csv", "--impostors", "_forg", "--plot", tmp_path / "r.png"]
    kinds = json.loads(cli("evaluate", *job, "--json")[1])["impostors"]
    found = {kind: (each["trials"], each["false_accepts"]) for kind, each in kinds.items()}
    assert found == {"skilled": (1, 1), "random": (2, 0)} and (tmp_path / "r.png").exists()


def test_several_references_and_a_rate_that_nothing_supports(cli, refusal):
    query, examples = SKETCHES / "new" / "a.png", SKETCHES / "examples"
    verdicts = [cli("compare", query, examples / name)[1].split()[0] for name in ("moon", "fish")]
    assert verdicts == ["same", "different"]
    assert "no scores of impostors" in refusal("compare", query, query, "--false-accepts", 0.01)


@pytest.fixture
def mixed(backbone, monkeypatch):
    """Drawings, photos and deep frames, with a stand-in for the photo backbone."""
    monkeypatch.setattr("fsl_jax.jobs.model_choice.FOR_PHOTOS", str(backbone))
    grey = np.asarray(texture(1, 0).convert("L"), np.uint16)
    drawings = sorted((SKETCHES / "new").iterdir())[:3]
    return [*drawings, texture(0, 0), texture(0, 1), 7000 + grey, 7300 + grey, 40_000 + grey]


@pytest.mark.slow
@settings(max_examples=5, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(st.tuples(st.integers(0, 7), st.integers(0, 7)), max_size=3), st.randoms())
def test_a_pairs_answer_ignores_the_other_rows_and_their_order(mixed, drawn, random):
    rows = [(mixed[a], mixed[b]) for a, b in [(0, 1), (3, 4), (5, 6), *drawn]]
    random.shuffle(rows)
    for row, answer in zip(rows, compare_pairs(rows), strict=True):
        alone = compare(*row)
        assert answer == alone._replace(score=pytest.approx(alone.score, abs=1e-4))


def test_a_mixed_list_is_scored_pair_by_pair_and_measured_with_one_model(mixed, cli, tmp_path):
    files = [*mixed[:3], *(tmp_path / f"{n}.png" for n in range(5))]
    for image, file in zip(mixed[3:], files[3:], strict=True):
        Image.fromarray(np.asarray(image)).save(file)
    rows = [(files[a], files[b], a % 2) for a, b in [(0, 1), (3, 4), (5, 6), (6, 7), (4, 5)]]
    (table := tmp_path / "pairs.csv").write_text(
        "a,b,same\n" + "".join(f"{a},{b},{s}\n" for a, b, s in rows)
    )
    scores = [compare(a, b).score for a, b, _ in rows]
    found = json.loads(cli("compare", "--pairs", table, "--json")[1])
    assert [row["score"] for row in found] == pytest.approx(scores, abs=1e-4)
    result = json.loads(cli("evaluate", "--pairs", table, "--json")[1])
    assert (result["pairs"], result["threshold"]) == (5, None)
    told = cli("evaluate", "--pairs", table)[1]
    assert "was pretrained" in told and "% to " in told
    assert "need --model" in cli("compare", "--pairs", table, "--framing", "pad")[2]


def test_pairs_with_an_image_of_the_support_set_are_left_out(photos, backbone, tmp_path):
    Classifier.from_examples(photos / "examples", backbone).save(tmp_path / "saved.safetensors")
    example, (a, also_a, b) = texture(0, 0), (texture(*each) for each in [(0, 8), (0, 9), (1, 8)])
    (nearly := example.copy()).paste("white", (0, 0, 2, 2))
    rows = [(a, also_a, True), (a, b, False), (nearly, a, True), (example, a, True)]
    with pytest.warns(FewShotWarning, match=r"1 pair, .* in the support set"):
        result = verify(rows, Classifier.load(tmp_path / "saved.safetensors"))
    assert (result["pairs"], result["left_out"]) == (3, 1)
