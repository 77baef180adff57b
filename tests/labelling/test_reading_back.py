"""What we write in a table, we read back unchanged."""

import csv
import io
import tempfile
from contextlib import closing, redirect_stdout
from pathlib import Path

from hypothesis import example, given, settings, strategies as st

from fsl_jax import Prediction
from fsl_jax.cli.rows import RowWriter
from fsl_jax.data.sources import tables
from fsl_jax.data.sources.support import find_support
from fsl_jax.labelling.labels_file import Change, LabelsFile
from fsl_jax.reports.text import table_or_csv

ODD = [
    "007",
    "'007",
    "''007",
    "=1",
    "'=1",
    "'tis",
    "'",
    "1.10",
    "'1.10",
    "1-2",
    "TRUE",
    '5"',
    "a;b",
]
NAME = st.text("'=+-@017.e,;\"| é猫", min_size=1, max_size=6) | st.text(min_size=1)
NAMES = st.lists(NAME.filter(lambda name: name.isprintable() and name == name.strip()), min_size=1)


def rows_in(text):
    return list(tables.rows_of(tables.parse_sheet("ours.csv", text)))


def predictions(names):
    with redirect_stdout(io.StringIO()) as out, RowWriter("csv", names, names, 1) as writer:
        for name in names:
            writer.write(name, Prediction(name, 0.5, ((name, 0.5),), 0.5))
    return out.getvalue()


@settings(max_examples=100)
@given(NAMES)
@example(ODD)
def test_printed_tables(names):
    found = [(row.path, row.label, row.author) for row in rows_in(predictions(names))]
    assert found == [(name, name, "model") for name in names]
    text = table_or_csv([("path", "label"), *((name, "x") for name in names)], "csv")
    assert [row.path for row in rows_in(text)] == names


def test_names_are_kept_from_a_spreadsheet_and_figures_stay_numbers():
    rows = list(csv.DictReader(io.StringIO(predictions(["007", "1.10"]))))
    assert [(row["label"], row["guess"], row["score"]) for row in rows] == [
        (cell, cell, "0.5000") for cell in ("'007", "'1.10")
    ]


@settings(max_examples=50)
@given(NAMES, st.sampled_from(tables.SEPARATORS))
@example(ODD, ",")
def test_the_labels_file(names, separator):
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, "labels.csv")).write_text(f"path{separator}label\n")
        for name in names:
            with closing(LabelsFile(path)) as file:
                file.reload_if_changed()
                file.record([Change([], name, name)])
                exported = file.as_changed([Change([], name, name, confidence=0.5)], "0" * 8)
        assert [(row.path, row.label) for row in file.rows] == [(name, name) for name in names]
        assert [row.label for row in rows_in(exported)] == [*names, names[-1]]


def test_a_file_whose_name_starts_with_a_space_is_found_again(tmp_path):
    (tmp_path / " a.png").touch()
    with closing(LabelsFile(tmp_path / "labels.csv")) as file:
        file.reload_if_changed()
        file.record([Change([], file.path_to(str(tmp_path / " a.png")), "x")])
    assert find_support(file.path)["x"][0].path == tmp_path / " a.png"
