"""What the three reports say, and how they look in Chromium."""

import pytest

from fsl_jax import Classifier
from tests.helpers import write_textures

LONG = "a very long folder name that no card could hold on one line"
CUT_OFF = """[...document.querySelectorAll(".card *")].filter(
    (each) => each.scrollWidth > each.clientWidth + 1 && each.clientWidth).length"""


@pytest.mark.slow
@pytest.mark.parametrize("job", ["predict", "search", "inspect"])
def test_a_report_has_a_legend_and_whole_names_at_any_width(
    page, cli, backbone, photos, tmp_path, job
):
    queries = write_textures(tmp_path / "queries", [LONG, "b"], 2, first=20)
    given = {
        "predict": ["--support", photos / "examples"],
        "search": ["--in", photos / "examples"],
        "inspect": ["--support", photos / "examples" / "a", "--threshold", 0],
    }
    cli(job, queries, *given[job], "--model", backbone, "--report", tmp_path / "report.html")
    page.goto((tmp_path / "report.html").as_uri())
    text = page.inner_text("main")
    assert f"{LONG}/20.png" in text and "b/20.png" in text and str(tmp_path) not in text
    assert job == "inspect" or ("queries/b/20.png" in text and "examples/" in text)
    terms = page.locator("dt").all_inner_texts()
    assert len(terms) > 1 and all(term in text for term in set(terms) - {"tint", "box"})
    for width in (1366, 375):
        page.set_viewport_size({"width": width, "height": 700})
        assert page.evaluate("document.documentElement.scrollWidth") <= width
        assert page.evaluate(CUT_OFF) == 0


def test_the_examples_are_the_answers_own_and_then_the_runner_ups(backbone, photos):
    classifier = Classifier.from_examples(photos / "examples", backbone)
    for _, answer in classifier.stream(photos / "new", top_k=2, nearest=3):
        expected = [answer.label, answer.label, answer.top[1][0]]
        assert [name for name, _ in answer.nearest] == expected
        assert [path.split("/")[-2] for _, path in answer.nearest] == expected


def test_a_saved_classifiers_report_has_no_room_for_examples(cli, backbone, photos, tmp_path):
    examples = {name: photos / "examples" / name / "0.png" for name in "ab"}
    Classifier.from_examples(examples, backbone).save(saved := tmp_path / "saved.safetensors")
    flags = "--reject-below", 0.0123, "--report", tmp_path / "report.html"
    cli("predict", "--support", saved, photos / "new" / "a", *flags)
    report = (tmp_path / "report.html").read_text()
    assert 'class="example"' not in report and report.count("<h3>runner-up: ") == 6
    assert "confidence and score are a guess" in report and "is under 0.0123" in report
