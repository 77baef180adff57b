import json

import pytest
from PIL import Image

from tests.helpers import write_glyphs

TASK = ["--way", 3, "--shot", 2, "--query", 2, "--episodes", 20]


def test_a_runs_model_evaluates_to_its_reported_figure_on_unseen_classes(cli, tiny_run, drawings):
    status, out, err = cli("evaluate", "--model", tiny_run, "--data", drawings, *TASK, "--json")
    reported = json.loads((tiny_run / "result.json").read_text())
    assert status == 0 and "left out 16 classes" in err
    assert json.loads(out).items() <= reported.items()


def test_the_transductive_protocol_is_labelled(cli, tiny_run, drawings):
    command = ["evaluate", "--model", tiny_run, "--data", drawings, *TASK]
    assert "inductive)" in cli(*command)[1]
    assert "transductive: queries share statistics" in cli(*command, "--transductive")[1]


def test_a_labelled_folder_gives_per_class_accuracy_confusions_and_a_plot(cli, tmp_path):
    names = ["$a^$", "b", "猫"]  # matplotlib would fail on the first as a formula
    support, queries = (
        write_glyphs(tmp_path / "s", names, 3),
        write_glyphs(tmp_path / "q", names, 4, first=3),
    )
    (queries / "b" / "3.png").rename(queries / "猫" / "misfiled.png")
    flags = ["--support", support, "--data", queries, "--json", "--plot", tmp_path / "plot.png"]
    flags += ["--model", "omniglot"]
    status, out, err = cli("evaluate", *flags)
    result = json.loads(out)
    assert (status, err, result["accuracy"]) == (0, "", pytest.approx(11 / 12))
    assert result["per_class"] == {"$a^$": 1, "b": 1, "猫": 0.8}
    assert result["most_confused"] == [{"true": "猫", "predicted": "b", "count": 1}]
    assert result["confusion"]["counts"] == [[4, 0, 0], [0, 3, 0], [0, 1, 4]]
    with Image.open(tmp_path / "plot.png") as plot:
        assert plot.width > 500


def test_a_query_class_without_examples_is_named(refusal, tmp_path):
    support, queries = write_glyphs(tmp_path / "s", "ab", 1), write_glyphs(tmp_path / "q", "az", 1)
    assert "no examples of z" in refusal("evaluate", "--support", support, "--data", queries)


def test_too_few_unseen_classes_are_told_with_the_flag(refusal, tiny_run, drawings):
    message = refusal("evaluate", "--model", tiny_run, "--data", drawings)
    assert "--way is 5, but there are only 4 unseen classes" in message
