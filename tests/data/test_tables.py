import shutil

import pytest

from fsl_jax import FewShotWarning, InputError
from fsl_jax.data.support import find_support
from tests.helpers import write_glyphs

CLEAN = {"NA": ["a/0.png"], "café, 猫": ["a/1.png", "b/0.png"]}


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
        'path,label\na/0.png,NA\na/1.png,"café, 猫"\nb/0.png,"café, 猫"\n',
        "\ufeffPath;Label\r\na/0.png;NA\r\n;\r\na/1.png;café, 猫\r\nb/0.png;cafe\u0301, 猫",
        "sep=;\nMy labels;;\n\nClass; Note; File Name\n"
        "NA;;a\\0.png\ncafé, 猫 ;x;a/1.png\ncafé, 猫;;b/0.png\n",
        "a/0.png\tNA\ra/1.png\tcafé, 猫\rb/0.png\tcafé, 猫\ra/0.png\tNA\r",
    ],
)
def test_as_spreadsheets_save_it(read, text):
    assert read(text) == CLEAN


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("x,y\n1,2\n", "needs a header with a column named path"),
        ("path,label\na/0.png,a\na/0.png,b\n", "as a on line 2, and as b on line 3"),
        ("path,label\na/0.png,café, 猫\n", "line 2 .* more cells than the header"),
        ("path,label,Label\na/0.png,a,b\n", "two columns named label"),
        ("path,label\n,a\n", "a label but no path"),
        ("path,label\na/0.png,\n", "no row with a label"),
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
    with pytest.warns(FewShotWarning, match="both fish and"):
        assert len(read(f"path,label\na/0.png,fish\na/1.png,{slip}\n")) == 2
