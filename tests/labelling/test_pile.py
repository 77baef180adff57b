import csv
import io
import ntpath
import shutil

import pytest

from fsl_jax import Classifier, FewShotWarning, InputError, load_model
from fsl_jax.data.sources.support import find_support
from fsl_jax.labelling import Pile, labels_file as ledger
from tests.helpers import texture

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
    assert list(find_support(tmp_path / "labels.csv")) == ["", "=a", "café, 猫"]
    with pytest.warns(FewShotWarning, match="left out"):
        assert list(map(len, find_support(tmp_path / "all.csv").values())) == [1, 1, 1]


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
    lines = (tmp_path / "labels.csv").read_bytes().decode().split("\r\n")
    assert lines[0] == "\ufeffMy labels"
    assert lines[1].startswith("File;Class;Note;labelled_by;fingerprint;page_saved_")
    assert lines[2:4] == ["pool\\a\\10.png;a;blurred;;;a", "gone.png;b;;;;b"]
    assert lines[4].startswith("pool/b/10.png;b;;user;h")


def test_an_answer_that_cannot_be_written_does_not_count(opened, monkeypatch):
    def full(*_):
        raise InputError("No space left")

    with opened() as pile:
        monkeypatch.setattr(ledger, "write_atomically", full)
        for answer in ({0: "a"}, {0: "two\nlines"}, {99: "a"}):
            with pytest.raises(InputError):
                pile.answer(answer)
        assert pile.counts() == {} and not pile.history.done


def answers_of(pile):
    entries = map(pile.entry, range(len(pile.files)))
    return {
        e.path.split("/", e.path.count("/") - 1)[-1]: e.label
        for e in entries
        if e.labelled_by == "user"
    }


def test_answers_follow_images_that_are_moved_renamed_or_swapped(opened, photos, tmp_path):
    pool = shutil.copytree(photos / "new", tmp_path / "pool")
    with opened(pool=pool) as pile:
        pile.answer({0: "a", 6: "b", 12: "c", 18: "d"})
    pool = pool.rename(tmp_path / "renamed")
    (pool / "a" / "10.png").rename(pool / "a" / "spare")
    (pool / "b" / "10.png").rename(pool / "a" / "10.png")
    (pool / "a" / "spare").rename(pool / "b" / "10.png")
    (pool / "c" / "10.png").rename(pool / "d" / "other.png")
    expected = {"b/10.png": "a", "a/10.png": "b", "d/other.png": "c", "d/10.png": "d"}
    with opened(pool=pool) as pile:
        assert answers_of(pile) == expected
    assert find_support(tmp_path / "labels.csv")["c"][0].path == pool / "d" / "other.png"
    texture(3, 77).save(pool / "d" / "10.png")  # retouched
    with opened(pool=pool) as pile:
        assert answers_of(pile) == expected


def test_a_folder_that_has_moved_is_not_made_anew(backbone, photos, tmp_path):
    with Pile(photos / "new", tmp_path / "work" / "labels.csv", model=backbone) as pile:
        pile.answer({0: "a"})
        (tmp_path / "work").rename(tmp_path / "moved")
        with pytest.raises(InputError, match="moved or deleted"):
            pile.answer({1: "a"})
        assert not (tmp_path / "work").exists()


def test_a_class_of_the_support_set_is_renamed_as_predict_then_reads_it(
    opened, backbone, photos, tmp_path
):
    with opened(Classifier.from_examples(photos / "examples", backbone)) as pile:
        pile.rename("b", "Bee")
        pile.rename("c", "d")
        with pytest.raises(InputError, match="not removed"):
            pile.rename("a", None)
        assert pile.places == ["a", "Bee", None, "d"]
        guesses = [pile.entry(number).label for number in range(24)]
    classifier = Classifier.from_examples([photos / "examples", tmp_path / "labels.csv"], backbone)
    assert guesses == [each.label for each in classifier.predict(photos / "new")]


def test_keys_and_skipped_images_stay_after_a_restart(opened):
    with opened() as pile:
        for number, name in enumerate(["hat", "cap", "bag"]):
            pile.answer({number: name})
        pile.answer({0: "bag"})
        pile.skip([5])
        with pytest.raises(InputError, match="too like"):
            pile.answer({7: "Cap"})
    with opened() as pile:
        assert pile.places == [None, "cap", "bag"] and pile.skipped()[0].number == 5
        assert len(pile.most_useful(99)) == 20


def test_a_correction_in_the_exported_file_counts(opened, tmp_path):
    with opened() as pile:
        pile.answer(FIRST_TWO)
        exported = pile.as_csv()
    (tmp_path / "labels.csv").write_text(exported.replace("a/9.png,a,model", "a/9.png,007,model"))
    with opened() as pile:
        assert len(answers_of(pile)) == 9 and answers_of(pile)["a/9.png"] == "007"


def test_a_pile_on_another_drive_goes_by_its_whole_path(opened, photos, tmp_path, monkeypatch):
    monkeypatch.setattr("os.path.relpath", lambda *_: ntpath.relpath("D:/pile", "C:/work"))
    with opened() as pile:
        pile.answer({0: "a"})
    assert str(photos / "new" / "a" / "10.png") in (tmp_path / "labels.csv").read_text()


def test_an_undone_answer_is_not_offered_as_a_guess_before_the_refit(
    backbone, photos, tmp_path, monkeypatch
):
    with Pile(photos / "new", tmp_path / "labels.csv", model=load_model(backbone)) as pile:
        pile.answer({0: "a", 6: "b"})
        pile.answer({1: "b"})
        monkeypatch.setattr(pile._guesser, "follow", lambda answers: None)
        pile.undo()
        assert pile.entry(1).label is None and pile.entry(2).labelled_by == "model"
