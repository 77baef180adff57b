import json
import shutil

import pytest

from fsl_jax import FewShotWarning, InputError, open_dataset
from fsl_jax.data.images.opening import open_image
from fsl_jax.data.sources.pair_lists import read_pairs
from fsl_jax.data.sources.support import find_support
from fsl_jax.labelling.labels_file import LabelsFile
from tests.helpers import write_glyphs

CLEAN = {"Na": ["a/0.png"], "café, 猫": ["a/1.png", "b/0.png"]}


@pytest.fixture
def read(tmp_path):
    write_glyphs(tmp_path, "ab", 2)

    def read(text, *before, encoding="utf-8"):
        (table := tmp_path / "labels.CSV").write_bytes(text.encode(encoding))
        found = find_support([*before, table]).items()
        return {n: [f.name.removeprefix(f"{tmp_path}/") for f in files] for n, files in found}

    return read


@pytest.mark.parametrize(
    "text",
    [
        'path,label\na/0.png,Na\na/1.png,"café, 猫"\nb/0.png,"café, 猫"\n',
        "\ufeffPath;Label\r\na/0.png;Na\r\n;\r\na/1.png;café, 猫\r\nb/0.png;cafe\u0301, 猫",
        "sep=;\nMy labels;;\n\nClass; Note; File Name\n"
        "Na;;a\\0.png\ncafé, 猫 ;x;a/1.png\ncafé, 猫;;b/0.png\n",
        "a/0.png\tNa\ra/1.png\tcafé, 猫\rb/0.png\tcafé, 猫\ra/0.png\tNa\r",
    ],
)
def test_as_spreadsheets_save_it(read, text):
    assert read(text) == CLEAN


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("x,y\n1,2\n", "needs a header with a column named path"),
        ("path,label\na/0.png,a\na/0.png,b\n", "as a on line 2 .*, and as b on line 3"),
        ("path,label\na/0.png,café, 猫\n", "line 2 .* more cells than the header"),
        ("path,label,Label\na/0.png,a,b\n", "two columns named label"),
        ("path,label\n,a\n", "a label but no path"),
        ("path,label\na/0.png,\n", "no row with a label"),
        ("\n", "is empty"),
        ('path,label\na/0.png,"[0, 1]"\n', "is a list"),
        ("filename,cat,dog\na/0.png,1,n/a\n", "0s and 1s for each class"),
        ("filename,cat,dog\na/0.png,1,1\n", "gives both cat and dog"),
        ("path,label\n0,a\n", r"could be .*a/0.png or .*b/0.png"),
        ("path,label,score,confidence\na/0.png,a,0.9,0.9\n", "only a model's guess"),
    ],
)
def test_an_ambiguous_table_names_the_cause(read, text, cause):
    with pytest.raises(InputError, match=cause):
        read(text)


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_another_encoding_says_how_to_save_it(read, encoding):
    with pytest.raises(InputError, match='save it as "CSV UTF-8"'):
        read("path,label\na/0.png,café\n", encoding=encoding)


def test_a_table_corrects_a_folder_and_reaches_into_a_zip(read, tmp_path):
    shutil.make_archive(tmp_path / "more", "zip", tmp_path / "b")
    found = read("path,label\na/1.png,b\nmore.zip/0.png,c\n", tmp_path)
    assert found == {
        "a": ["a/0.png"],
        "b": ["a/1.png", "b/0.png", "b/1.png"],
        "c": ["more.zip/0.png"],
    }


@pytest.mark.parametrize("slip", ["FISH", "fish.", "fi sh", "\uff46ish", "fish\0"])
def test_a_label_typed_in_two_ways_is_named(read, slip):
    with pytest.raises(InputError, match=r"fish .on line 2.*line 3.* one class or two"):
        read(f"path,label\na/0.png,fish\na/1.png,{slip}\n")


def test_a_folder_and_a_table_get_the_same_checks(read, tmp_path):
    folder = write_glyphs(tmp_path / "ex", ["hat", "1", "q"], 1)
    with pytest.raises(InputError, match=r"hat .* and Hat"):
        read("path,label\na/0.png,Hat\n", folder)
    assert list(read("path,label\na/0.png,1.0\na/1.png,Q\n", folder)) == ["1", "Q", "hat", "q"]


@pytest.mark.parametrize("missing", ["NA", "NaN", "nan", "#N/A", "<NA>", "NULL", ""])
def test_a_missing_label_is_counted_unless_the_user_gave_that_name(read, missing):
    with pytest.warns(FewShotWarning, match=r"left out 1 row of"):
        assert read(f"path,label\na/0.png,x\na/1.png,{missing}\n") == {"x": ["a/0.png"]}
    assert missing in read(f"path,label,labelled_by\na/0.png,x,\na/1.png,{missing},user\n")


@pytest.mark.parametrize(
    "text",
    [
        "image,label\n007,x\n",
        "Image,Label\n7,x\n",
        "path,label\nE\u0301TE\u0301/007.JPG,x\n",
        "path,label\nC:\\Users\\me\\été\\007.jpg,x\n",
        "annotator,choice,id,image\n1,x,5,/data/upload/3/8c1b2a3d-007.jpg\n",
        "choice,image\nx,/data/local-files/?d=%C3%A9t%C3%A9/007.jpg\n",
        "été/007.jpg x\n",
        "My labels\n\nx, été/007.jpg,\n",
        "filename, w, x\n007.jpg, 0, 1\n",
    ],
)
def test_a_file_is_found_where_one_fits(read, tmp_path, text):
    (tmp_path / "été").mkdir()
    shutil.copy(tmp_path / "a" / "0.png", tmp_path / "été" / "007.jpg")
    assert read(text) == {"x": ["été/007.jpg"]}


def test_a_missing_file_is_not_taken_for_its_namesake_elsewhere(read, tmp_path):
    (tmp_path / "a" / "0.png").unlink()
    assert read("path,label\na/0.png,x\n") == {"x": ["a/0.png"]}


def test_of_our_own_output_only_the_corrections_are_examples(cli, read, tmp_path):
    out = cli("predict", "--support", tmp_path, tmp_path / "a", "--format", "csv")[1]
    with pytest.raises(InputError, match="only a model's guess"):
        read(out)
    with pytest.warns(FewShotWarning, match="1 with only a model's guess"):
        assert read(out.replace("1.png,a,", "1.png,c,")) == {"c": ["a/1.png"]}


def test_pairs_of_path_and_label_are_a_support_set(tmp_path):
    files = sorted(write_glyphs(tmp_path, "ab", 1).glob("*/*"))
    found = find_support([(files[0], "y"), (str(files[1]), "x")])
    assert {name: each.path for name, (each,) in found.items()} == {"x": files[1], "y": files[0]}


@pytest.mark.parametrize("named", ["labels.csv", ""])
def test_no_namesake_below_stands_in_for_a_missing_file(refusal, cli, tmp_path, monkeypatch, named):
    data = write_glyphs(tmp_path / "data", [".", "old"], 3)
    (data / "labels.csv").write_text("path,label\n0.png,x\n1.png,y\n2.png,y\n")
    (data / "1.png").unlink()
    monkeypatch.chdir(data / "old")  # nor does one in the working folder
    job = ["check", "--support", data / named, "--json"]
    assert f"line 3 of {data / 'labels.csv'} names it" in refusal(*job)
    assert json.loads(cli(*job, "--skip-unreadable")[1])["examples"] == 2


def test_one_rule_finds_both_sides_of_the_pairs(tmp_path):
    write_glyphs(tmp_path, [".", "old"], 2)
    (tmp_path / "1.png").unlink()
    (tmp_path / "pairs.csv").write_text("a,b,same\n0.png,1.png,1\n")
    (pair,) = read_pairs(tmp_path / "pairs.csv")
    with pytest.raises(InputError, match=r"line 2 of .*pairs\.csv names it"):
        open_image(pair.b)


def test_the_pages_rows_and_whole_paths_stand_beside_paths_from_the_working_folder(
    read, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path / "b")
    rows = f"a/0.png,x,h1\n1.png,y,\n{tmp_path}/a/1.png,z,\n"
    expected = {"x": ["a/0.png"], "y": ["1.png"], "z": ["a/1.png"]}
    assert read("path,label,fingerprint\n" + rows) == expected


@pytest.mark.parametrize(
    ("text", "line"),
    [
        ('{}\na/0.png,1,"1\na/1.png,1,1\n', 2),
        ('{}\na/0.png,1,1\na/1.png,1,"1', 3),
        ('{}\na/0.png,1,"1\na/1.png,1,"1"\n', 2),
        ('{}\na/0.png,1,"blurry\na/1.png,1,about 5"\n', 2),
        ('"{}\na/0.png,1,1\n', 1),
        pytest.param('{}\n"' + "a/0.png,1,1\n" * 20_000, 2, id="long"),
    ],
)
@pytest.mark.parametrize(
    ("header", "reader"),
    [
        ("path,label,note", find_support),
        ("path,label,note", lambda table: find_support(table.parent)),
        ("path,label,note", lambda table: LabelsFile(table).reload_if_changed()),
        ("a,b,same", read_pairs),
        ("class,split,note", lambda table: open_dataset("glyphs", splits=table)),
    ],
)
def test_an_unclosed_quote_is_named_in_every_table(tmp_path, header, reader, text, line):
    write_glyphs(tmp_path, "a", 2)
    (tmp_path / "table.csv").write_text(text.format(header))
    with pytest.raises(InputError, match=f"line {line} of .* opens a double quote"):
        reader(tmp_path / "table.csv")


def test_a_note_may_have_several_lines_and_a_label_may_not(read, tmp_path):
    assert read('path,label,note\n"a/0.png" ,x\na/0.png,x,"one\ntwo"\n') == {"x": ["a/0.png"]}
    with pytest.raises(InputError, match=r"line 3 .* double quote"):
        read('id,label\na/0,"5\na/1,7"\n')


def test_a_quote_in_notes_beside_the_classes_does_no_harm(tmp_path):
    write_glyphs(tmp_path, ["cat", "dog"], 1)
    (tmp_path / "README.txt").write_text('Each image has a label\n"A quote that\nruns on", he said')
    (tmp_path / "notes.csv").write_text('date,remark\nMonday,"unfinished\n')
    assert list(find_support(tmp_path)) == ["cat", "dog"]


def test_a_table_of_some_images_with_other_labels_than_the_folders_is_refused(tmp_path):
    write_glyphs(tmp_path, ["cat", "dog"], 2)
    (tmp_path / "notes.csv").write_text("path,category\ncat/0.png,indoor\ndog/0.png,outdoor\n")
    with pytest.raises(InputError, match=r"indoor on line 2 .*, beside the folder cat"):
        find_support(tmp_path)
    assert list(find_support(tmp_path / "notes.csv")) == ["indoor", "outdoor"]
    (tmp_path / "notes.csv").write_text(
        "path,label,labelled_by\ncat/0.png,x,user\ndog/0.png,y,user"
    )
    with pytest.warns(FewShotWarning, match="that no table labels"):
        assert list(find_support(tmp_path)) == ["x", "y"]


@pytest.mark.parametrize("whole", [False, True])
def test_accents_and_case_may_differ_wherever_paths_start(tmp_path, monkeypatch, whole):
    monkeypatch.chdir(write_glyphs(tmp_path / "pile", ["hat", "café"], 1))
    start = f"{tmp_path}/pile/" * whole
    (tmp_path / "a.csv").write_text(f"path,label\n{start}hat/0.png,x\n{start}Cafe\u0301/0,y\n")
    assert find_support(tmp_path / "a.csv")["y"][0].path.samefile("café/0.png")


def test_no_namesake_stands_in_for_an_image_that_its_folder_lacks(tmp_path):
    write_glyphs(tmp_path, ["images"], 3)
    write_glyphs(tmp_path, ["backup"], 1, first=3)
    (tmp_path / "t.csv").write_text("id,label\n0,x\n1,x\n2,y\n3,y\n")
    for source in (tmp_path, tmp_path / "t.csv"):
        with pytest.raises(InputError, match=r"line 5 .*backup/3\.png"):
            find_support(source)
    (tmp_path / "backup").rename(tmp_path / "images" / "y")
    assert len(find_support(tmp_path / "t.csv")["y"]) == 2


def test_an_exact_name_wins_over_one_with_other_zeros(tmp_path):
    write_glyphs(tmp_path, ["."], 2)
    (tmp_path / "0.png").rename(tmp_path / "001.png")
    (tmp_path / "t.csv").write_text("id,label\n001,x\n1,y\n")
    found = find_support(tmp_path / "t.csv")
    assert [each.path.name for (each,) in found.values()] == ["001.png", "1.png"]
