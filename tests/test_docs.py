"""The manual's examples run as written, and its links lead somewhere."""

import re
import shlex
import shutil

import pytest

from fsl_jax.cli import train
from fsl_jax.methods import METHODS
from tests.helpers import ROOT, python_blocks

pytestmark = pytest.mark.usefixtures("optimised")

PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])


def blocks(language):
    return {page.name: python_blocks(page.name, language) for page in PAGES}


@pytest.fixture(autouse=True)
def _in_a_copy(tmp_path, monkeypatch):
    shutil.copytree(ROOT / "docs" / "sketches", tmp_path / "docs" / "sketches")
    monkeypatch.chdir(tmp_path)


def run_page(name):
    names = {"__name__": __name__}
    exec("\n".join(blocks("python")[name]), names)
    return names


@pytest.mark.slow
def test_the_readme_labels_photos_and_its_loop_learns(pretrained, photos, capsys):
    pretrained("siglip-base")
    shutil.copytree(photos, "photos")
    losses = run_page("README.md")["losses"]
    rows = [line.split() for line in capsys.readouterr().out.splitlines()]
    assert len(rows) == 24 and all(f"/{label}/" in path for path, label, _ in rows)
    assert sum(losses[-20:]) < 0.75 * sum(losses[:20])


@pytest.mark.slow
def test_the_guides_method_learns_and_loads_again():
    page = run_page("extending.md")
    assert page["outcome"].result["accuracy"] > 0.6
    assert page["model"].method == page["method"] and page["state"].step == 2


def test_the_guides_classifier_labels_the_sketches():
    page = run_page("own-images.md")
    assert [answer.label for answer in page["answers"]] == ["moon", "fish", "star", "house", None]
    assert page["restored"].predict("docs/sketches/new/e.png")[0].label == "key"


@pytest.mark.slow
def test_the_api_pages_example_evaluates():
    assert run_page("api.md")["result"].accuracy > 0.8


def test_the_guide_to_encoders_labels_by_a_function_and_by_vectors():
    page = run_page("encoders.md")
    assert [answer.label for answer in page["answers"][:4]] == ["moon", "fish", "star", "house"]
    assert (page["confidences"].argmax(axis=1) == page["labels"][1::4]).all()
    assert page["result"].accuracy > 0.9


def test_no_python_example_goes_untested():
    tested = {"README.md", "extending.md", "own-images.md", "api.md", "encoders.md"}
    tested |= {"deploying.md", "inspection.md", "verification.md"}  # beside the code that they show
    assert {name for name, found in blocks("python").items() if found} == tested


@pytest.mark.parametrize("session", [b for found in blocks("console").values() for b in found])
def test_a_shown_command_prints_what_is_shown(cli, session):
    def parts(text):
        return re.split(r"(\d\.\d{3,})", text)

    command, _, shown = session.partition("\n")
    status, out, _ = cli(*shlex.split(command.removeprefix("$ fsl-jax")))
    assert (status, parts(out)[::2]) == (0, parts(shown)[::2])
    found, expected = (list(map(float, parts(text)[1::2])) for text in (out, shown))
    assert found == pytest.approx(expected, abs=2e-3)  # last digits depend on the processor


def test_every_training_command_parses():
    text = "\n".join(page.read_text(encoding="utf-8") for page in PAGES)
    start = rf"(?:fsl-jax train |-m experiments\.)({'|'.join(METHODS)})\b"
    commands = re.findall(start + r"([^`#\n]*)", text.replace("\\\n", " "))
    assert len(commands) > 10
    for method, flags in commands:
        train.make_parser(method).parse_args(shlex.split(flags.replace("--help", "")))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files_and_headings(page):
    for link in re.findall(r"\]\((?!http)([^)]+)\)", page.read_text(encoding="utf-8")):
        file, _, anchor = link.partition("#")
        target = page.parent / file if file else page
        assert target.exists(), link
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings]
