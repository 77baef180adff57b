import csv
import io
import json
from html.parser import HTMLParser

import pytest

from fsl_jax.reports.text import printable
from tests.helpers import write_glyphs

NAMES = ["=1+1", "<u>", "café, 猫", "@x\x1b[31m"]


@pytest.fixture
def job(tmp_path):
    """`predict`'s arguments for one query of each class, in the order of NAMES."""
    support = write_glyphs(tmp_path / "examples", NAMES, 3)
    write_glyphs(tmp_path / "new", "0123", 1, first=10)
    return ["predict", "--support", support, tmp_path / "new"]


def test_json_follows_the_order_of_the_queries_and_keeps_names_as_typed(cli, job, tmp_path):
    last = tmp_path / "new" / "0" / "10.png"
    status, out, _ = cli(*job, "--format", "json", "--top-k", 2, last)
    answers = json.loads(out)
    assert status == 0 and [answer["label"] for answer in answers] == [*NAMES, NAMES[0]]
    assert answers[-1]["path"] == str(last)
    assert all(1 >= a["score"] == a["top"][0]["score"] >= a["top"][1]["score"] for a in answers)


def test_csv_holds_no_formula(cli, job):
    rows = list(csv.DictReader(io.StringIO(cli(*job, "--format", "csv", "--top-k", 2)[1])))
    assert list(rows[0]) == [
        "path",
        "label",
        "score",
        "label_2",
        "score_2",
        "confidence",
        "labelled_by",
        "guess",
    ]
    assert [row["label"] for row in rows] == ["'=1+1", "<u>", "café, 猫", "'@x\\x1b[31m"]


def test_the_table_holds_no_control_character(cli, job):
    out = cli(*job)[1]
    assert "\x1b" not in out and "@x\\x1b[31m" in out and "café, 猫" in out


def test_most_strangers_are_none_of_these(cli, job, tmp_path):
    write_glyphs(tmp_path / "new", "0123456789abcdefghij", 1, first=10)
    command = [*job, "--reject-below", 0.9]
    answers = json.loads(cli(*command, "--format", "json")[1])
    labels = [answer["label"] for answer in answers]
    assert [label is None for label in labels] == [answer["score"] < 0.9 for answer in answers]
    assert labels[:4] == NAMES and labels[4:].count(None) >= 8
    assert cli(*command)[1].count("(none of these)") == labels.count(None)


def test_the_report_is_self_contained_text_by_label_with_the_least_confident_first(
    cli, job, tmp_path
):
    class Page(HTMLParser):
        def __init__(self):
            super().__init__()
            self.tags, self.sources, self.texts, self.alts = [], [], [], []

        def handle_starttag(self, tag, attributes):
            self.tags.append(tag)
            self.alts += [value for name, value in attributes if name == "alt"]
            self.sources += [value for name, value in attributes if name in ("src", "href")]

        def handle_data(self, data):
            self.texts.append(data)

    write_glyphs(tmp_path / "new", "0123", 2, first=11)
    answers = json.loads(
        cli(*job, "--format", "json", "--top-k", 2, "--report", tmp_path / "r.html")[1]
    )
    (page := Page()).feed((tmp_path / "r.html").read_text(encoding="utf-8"))
    assert "u" not in page.tags and "<u> " in page.texts
    assert [source[:11] for source in page.sources] == ["data:image/"] * 12
    answers.sort(key=lambda answer: (answer["confidence"], answer["score"]))
    labels = [answer["label"] for answer in answers]
    ordered = sorted(answers, key=lambda answer: labels.index(answer["label"]))
    assert page.alts == [answer["path"] for answer in ordered]
    runners_up = [text.removeprefix("runner-up: ") for text in page.texts if "runner-up:" in text]
    assert runners_up == [printable(answer["top"][1]["label"]) for answer in ordered]


def test_an_unreadable_query_is_named_or_skipped(cli, refusal, job, tmp_path):
    (tmp_path / "new" / "0" / "0.png").write_text("not a picture")
    assert "0/0.png: it is not an image" in refusal(*job)
    _, out, err = cli(*job, "--skip-unreadable", "--format", "json")
    assert [answer["label"] for answer in json.loads(out)] == NAMES and "skipped 1" in err


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--top-k", 0], "--top-k must be at least 1"),
        (["--reject-below", 50], "--reject-below must be from 0 to 1"),
        (["--report", "a.png"], "must name a file that ends in .html"),
        (["missing.png"], "missing.png does not exist"),
    ],
)
def test_mistakes_are_refused(refusal, job, flags, cause):
    assert cause in refusal(*job, *flags)


def test_compare_says_same_or_different(cli, drawings):
    a, also_a, b = drawings / "c00/0.png", drawings / "c00/1.png", drawings / "c01/0.png"
    assert cli("compare", a, also_a)[1].startswith("same (score ")
    answer = json.loads(cli("compare", a, b, "--json")[1])
    assert answer["same"] is False and answer["score"] < answer["threshold"]
