import csv
import io
import shutil

import pytest

from fsl_jax import Classifier, FewShotWarning, InputError, load_model
from fsl_jax.data.support import find_support
from fsl_jax.labelling import Pile, ledger

FIRST_TWO = {6 * kind + index: name for kind, name in enumerate("abcd") for index in (0, 1)}


@pytest.fixture
def opened(backbone, photos, tmp_path):
    model = load_model(backbone)
    return lambda *more, pool=photos / "new": Pile(
        pool, tmp_path / "labels.csv", *more, model=model
    )


def test_guesses_are_those_of_a_classifier_with_the_same_examples(opened, backbone, photos):
    with opened() as pile:
        assert pile.entry(0).label is None and pile.estimated_accuracy() is None
        for number, label in FIRST_TWO.items():
            pile.answer({number: label})
        support = {n: [pile.files[k] for k, v in FIRST_TWO.items() if v == n] for n in "abcd"}
        rest = [number for number in range(24) if number not in FIRST_TWO]
        expected = Classifier.from_examples(support, backbone).predict(
            [pile.files[n] for n in rest]
        )
        assert [pile.entry(number).label for number in rest] == [p.label for p in expected]
        mean = sum(prediction.confidence for prediction in expected) / len(rest)
        assert pile.estimated_accuracy() == pytest.approx(mean, abs=1e-3)
        assert pile.counts() == dict.fromkeys("abcd", (2, 4))
        confidences = [entry.confidence for entry in pile.of_class("b")]
        assert confidences == [*sorted(confidences[:4]), None, None]
        assert sorted(entry.number for entry in pile.most_useful(99)) == rest


def test_answers_survive_and_serve_as_a_support_set(opened, tmp_path):
    with opened() as pile:
        pile.answer({0: "=a", 6: " café, 猫 ", 12: ""})
        pile.answer({0: "wrong", 18: "d"})
        assert pile.undo() == [0, 18]
        exported = pile.as_csv()
        with pytest.raises(InputError, match="in use by another"):
            opened()
    with opened() as pile:
        assert [pile.entry(n)[2:4] for n in (0, 6, 12)] == [
            (x, "user") for x in ("=a", "café, 猫", "")
        ]
    rows = list(csv.DictReader(io.StringIO(exported)))
    assert [row["labelled_by"] for row in rows].count("model") == 21 and rows[0]["label"] == "'=a"
    (tmp_path / "all.csv").write_text(exported, encoding="utf-8")
    for table in ("labels.csv", "all.csv"):
        with pytest.warns(FewShotWarning, match="left out"):
            assert list(map(len, find_support(tmp_path / table).values())) == [1, 1]
    assert not list(tmp_path.glob("*before*"))


def test_a_support_set_and_answers_outside_the_pool_are_examples(opened, backbone, photos):
    with opened(pool=photos / "examples" / "d") as pile:
        pile.answer({0: "d", 1: "d"})
    classifier = Classifier.from_examples({n: photos / "examples" / n for n in "abc"}, backbone)
    with opened(classifier) as pile:
        guesses = [pile.entry(number).label for number in range(24)]
        assert [by_user for by_user, _ in pile.counts().values()] == [0] * 4
    assert guesses[:18] == sorted(6 * "abc") and guesses[18:].count("d") >= 5


def test_a_table_that_a_spreadsheet_saved_loses_nothing(opened, photos, tmp_path):
    shutil.copytree(photos / "new", tmp_path / "pool")
    saved = "My labels\r\nFile;Class;Note\r\npool\\a\\10.png;a;blurred\r\ngone.png;b;\r\n"
    (tmp_path / "labels.csv").write_text(saved, encoding="utf-8-sig", newline="")
    with pytest.warns(FewShotWarning, match="gone.png"), opened(pool=tmp_path / "pool") as pile:
        pile.answer({6: "b"})
    assert (tmp_path / "labels.csv").read_text().splitlines() == [
        "path,label,labelled_by,note",
        "pool/a/10.png,a,user,blurred",
        "gone.png,b,user,",
        "pool/b/10.png,b,user,",
    ]
    assert (tmp_path / "labels.before-1.csv").read_bytes() == saved.encode("utf-8-sig")


def test_an_answer_that_cannot_be_written_does_not_count(opened, monkeypatch):
    def full(*_):
        raise InputError("No space left")

    with opened() as pile:
        monkeypatch.setattr(ledger, "write_atomically", full)
        for answer in ({0: "a"}, {0: "two\nlines"}, {99: "a"}):
            with pytest.raises(InputError):
                pile.answer(answer)
        assert pile.counts() == {} and not pile.can_undo
