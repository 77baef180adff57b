"""The labels file, as other programs edit it."""

import shutil
import subprocess

import pytest

from fsl_jax import FewShotWarning, InputError, load_model
from fsl_jax.data.sources.support import find_support
from fsl_jax.labelling import Pile
from tests.helpers import write_textures


@pytest.fixture
def table(tmp_path):
    return tmp_path / "work" / "labels.csv"


@pytest.fixture
def opened(backbone, table):
    model, pool = load_model(backbone), write_textures(table.parent, ["été"], 8) / "été"
    return lambda: Pile(pool, table, model=model)


def answers(pile):
    return {e.number: e.label for e in map(pile.entry, range(8)) if e.labelled_by == "user"}


def as_predict_reads(table):
    support = find_support(table).items()
    return {int(file.path.stem): label for label, files in support for file in files}


def edit(table, old, new, text=None):
    text = text or table.read_text()
    assert old in text
    table.write_text(text.replace(old, new))


def test_a_sheet_that_is_saved_after_the_command_has_ended_erases_nothing(opened, table):
    with opened() as pile:
        pile.answer({0: "hat", 1: "hat", 2: "cap"})
        earlier = table.read_text()
        pile.answer({3: "bag", 2: None})
    edit(table, "0.png,hat", "0.png,cap", earlier)
    with pytest.warns(FewShotWarning, match="lacked 2 later changes"), opened() as pile:
        assert answers(pile) == as_predict_reads(table) == {0: "cap", 1: "hat", 3: "bag"}


def test_a_table_that_was_opened_before_the_first_answer_erases_nothing(opened, table):
    table.write_text(earlier := "path,label\nété/0.png,hat\nété/1.png,\n")
    with opened() as pile:
        pile.answer({2: "bag", 0: "cap"})
        edit(table, "1.png,", "1.png,hat", earlier)
        with pytest.warns(FewShotWarning, match="older copy"):
            pile.refresh()
        assert answers(pile) == {0: "cap", 1: "hat", 2: "bag"}


def test_where_both_changed_an_image_the_pages_answer_stays(opened, table):
    with opened() as pile:
        pile.answer({0: "hat"})
        earlier = table.read_text()
        pile.answer({0: "bag"})
        edit(table, "0.png,hat", "0.png,cap", earlier)
        with pytest.warns(FewShotWarning, match="both changed été/0.png"):
            pile.refresh()
        assert answers(pile) == as_predict_reads(table) == {0: "bag"}


def test_a_table_with_no_stamp_wins_and_the_page_says_so(opened, table):
    table.write_text(earlier := "path,label\nété/0.png,hat\nété/1.png,\n")
    with opened() as pile:
        pile.answer({1: "bag"})
        edit(table, "1.png,", "1.png,cap", earlier)
        with pytest.warns(FewShotWarning, match="1.png, and the file's label replaced"):
            pile.refresh()
        assert answers(pile) == {0: "hat", 1: "cap"}


def test_a_later_answer_follows_its_image_when_an_old_sheet_is_saved(opened, table):
    with opened() as pile:
        pile.answer({0: "hat"})
        earlier = table.read_text()
        pile.answer({0: "bag"})
    table.write_text(earlier)
    (table.parent / "été" / "0.png").rename(table.parent / "été" / "9.png")
    with pytest.warns(FewShotWarning, match="older copy"), opened() as pile:
        assert as_predict_reads(table) == {9: "bag"} and not pile.lost


def test_a_name_that_we_respelled_is_no_change_of_the_pages(opened, table):
    with opened() as pile:
        pile.answer({0: "hat", 1: "cap"})
        sheet = table.read_text()
        edit(table, "1.png,cap", "1.png,Hat", sheet)
        with pytest.warns(FewShotWarning, match="read as hat"):
            pile.refresh()
        edit(table, "1.png,cap", "1.png,owl", sheet)
        pile.refresh()
        assert answers(pile) == {0: "hat", 1: "owl"}


def test_none_of_these_is_no_class_in_a_table_that_is_met_for_the_first_time(opened, table):
    table.write_text("path,label\nété/0.png,hat\nété/1.png,None of these\n")
    with pytest.warns(FewShotWarning, match="read as"), opened() as pile:
        assert answers(pile) == as_predict_reads(table) == {0: "hat", 1: ""}


def test_a_cleared_label_is_no_answer_when_our_column_is_deleted_too(opened, table):
    with opened() as pile:
        pile.answer({0: "hat", 1: ""})
        table.write_text("path,label,labelled_by\nété/0.png,,user\nété/1.png,,user\n")
        with pytest.warns(FewShotWarning, match="put back"):
            pile.refresh()
        assert answers(pile) == {0: "hat", 1: ""}


def test_an_older_copy_does_not_undo_an_edit_of_the_file(opened, table):
    with opened() as pile:
        pile.answer({0: "hat", 1: "hat", 2: "cap"})
        copy = table.read_text()
        edit(table, "0.png,hat", "0.png,cap")
        pile.answer({3: "hat"})
        edit(table, "1.png,hat", "1.png,cap", copy)
        with pytest.warns(FewShotWarning, match="put back: .*0.png"):
            pile.refresh()
        assert answers(pile) == {0: "cap", 1: "cap", 2: "cap", 3: "hat"}


def test_an_edit_can_be_edited_back(opened, table):
    with opened() as pile:
        pile.answer({0: "hat", 1: "hat", 2: "cap"})
        for old, new in [("hat", "cap"), ("cap", "hat")]:
            edit(table, f"0.png,{old}", f"0.png,{new}")
            pile.refresh()
            assert answers(pile)[0] == new and not pile.notices


def test_an_edit_that_removes_answers_or_adds_a_class_is_told(opened, table):
    with opened() as pile:
        pile.answer({0: "hat", 1: "hat"})
        edit(table, "0.png,hat", "0.png,")
        edit(table, "1.png,hat", "1.png,hta")
        with pytest.warns(FewShotWarning):
            pile.refresh()
        assert [each.removeprefix("labels.csv ") for each in pile.notices] == [
            "took back 1 answer: été/0.png",
            "added 1 class: hta",
        ]


def test_deleted_rows_and_a_deleted_file_stay_deleted(opened, table):
    with opened() as pile:
        pile.answer({0: "hat", 1: "cap"})
        table.write_text(table.read_text().splitlines()[0])
        pile.refresh()
        assert answers(pile) == {}
        pile.answer({2: "bag"})
    table.unlink()
    with opened() as pile:
        assert answers(pile) == {}


def test_names_pass_the_pages_checks(opened, table):
    with opened() as pile:
        pile.answer({0: "hat", 1: "a", 2: "b", 3: "c"})
        edit(table, "1.png,a", "1.png,Hat")
        edit(table, "2.png,b", "2.png,None of these")
        with pytest.warns(FewShotWarning, match="was read as"):
            pile.refresh()
        assert answers(pile) == as_predict_reads(table) == {0: "hat", 1: "hat", 2: "", 3: "c"}
        edit(table, "3.png,c", "3.png," + "c" * 201)
        with pytest.raises(InputError, match="at most 200"):
            pile.answer({4: "hat"})


@pytest.mark.parametrize("is_ours", [True, False])
def test_a_cleared_label_is_no_answer(opened, table, is_ours):
    table.write_text("path,label,labelled_by\nété/0.png,hat,user\nété/1.png,,user\n")
    with opened() as pile:
        if is_ours:
            pile.answer({1: ""})
        edit(table, "0.png,hat", "0.png,")
        if is_ours:  # it holds with no page running too
            with pytest.warns(FewShotWarning, match="no label"):
                assert as_predict_reads(table) == {1: ""}
        pile.answer({2: "cap"})
        assert answers(pile) == {1: "", 2: "cap"}


def test_a_rename_and_its_undo_reach_the_rows_of_images_that_are_away(opened, table, tmp_path):
    with opened() as pile:
        pile.answer({0: "hta", 1: "hta"})
    away = (table.parent / "été" / "0.png").rename(tmp_path / "0.png")
    with pytest.warns(FewShotWarning, match="1 image that cannot be found"), opened() as pile:
        pile.rename("hta", "hat")
        pile.undo()
        assert "hat" not in table.read_text()
        pile.redo()
    away.rename(table.parent / "été" / "9.png")
    with opened():
        assert as_predict_reads(table) == {1: "hat", 9: "hat"}


def test_a_skip_is_undone_like_an_answer(opened):
    with opened() as pile:
        pile.answer({0: "hat"})
        pile.skip([1])
        assert pile.undo() == [1] and not pile.skipped() and answers(pile) == {0: "hat"}


def test_the_export_works_from_another_folder(opened, tmp_path, monkeypatch):
    with opened() as pile:
        pile.answer({0: "hat", 1: "café"})
        (tmp_path / "Downloads").mkdir()
        (export := tmp_path / "Downloads" / "all-labels.csv").write_text(pile.as_csv())
    monkeypatch.chdir(export.parent)
    with pytest.warns(FewShotWarning, match="guess"):
        assert as_predict_reads(export) == {0: "hat", 1: "café"}


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("soffice"), reason="needs LibreOffice on PATH")
def test_a_round_trip_through_libreoffice(opened, table, tmp_path):
    def convert(path, to, folder, *flags):
        profile = f"-env:UserInstallation={(tmp_path / 'profile').as_uri()}"
        command = ["soffice", profile, "--headless", *flags, "--convert-to", to, "--outdir", folder]
        subprocess.run([*command, path], check=True, capture_output=True, timeout=120)

    commas_in_utf8 = "Text - txt - csv (StarCalc):44,34,76"
    given = dict(enumerate(["café", "007", "=1", "1-2", "猫, 犬", ""]))
    with opened() as pile:
        pile.answer(given)
        assert table.read_bytes().startswith(b"\xef\xbb\xbf")
        convert(table, "fods", tmp_path, f"--infilter={commas_in_utf8}")
        pile.answer({6: "007"})
        edit(sheet := tmp_path / "labels.fods", "&apos;1-2<", "thé<")
        convert(sheet, f"csv:{commas_in_utf8}", table.parent)
        assert "6.png" not in table.read_text()
        with pytest.warns(FewShotWarning, match="lacked 1 later change"):
            pile.refresh()
        assert answers(pile) == as_predict_reads(table) == given | {3: "thé", 6: "007"}
