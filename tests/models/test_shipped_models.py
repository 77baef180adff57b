import json
import re

import pytest

from experiments import lake_runs, table
from fsl_jax import load_model, open_dataset
from fsl_jax.data.builtin.omniglot import background_split, standard_split
from fsl_jax.evaluation import evaluate
from tests.helpers import ROOT

pytestmark = pytest.mark.usefixtures("optimised")

SHIPPED = [*table.SHIPPED, "omniglot-background"]


@pytest.fixture(scope="module")
def results():
    return (ROOT / "docs" / "results.md").read_text(encoding="utf-8")


def test_the_models_are_under_15_mb_together():
    assert sorted(path.stem for path in ROOT.glob("fsl_jax/models/weights/*")) == sorted(SHIPPED)
    assert sum(path.stat().st_size for path in ROOT.glob("fsl_jax/models/weights/*")) < 15e6


@pytest.mark.parametrize("name", SHIPPED)
def test_each_records_its_command_and_saw_no_test_class(name, results):
    model = load_model(name)
    assert f"`{model.origin['command'].partition(' --out')[0]}`" in results
    split_of = background_split if name == "omniglot-background" else standard_split
    assert set(map(split_of, model.seen_classes)) == {"train", "val"}


@pytest.mark.slow
@pytest.mark.parametrize("name", table.SHIPPED)
def test_each_reaches_the_docs_figure(omniglot, results, name):
    model, dataset = load_model(name), open_dataset("omniglot")
    images = dataset.read(dataset.splits["test"], model.preprocessing)
    stated = re.search(rf"\| `{name}` \| ([\d.]+) ±", results)[1]
    measured = evaluate(model, images, table.TASKS[0]).accuracy
    assert 100 * measured == pytest.approx(float(stated), abs=0.03)


@pytest.mark.slow
def test_the_table_has_both_protocols_beside_the_published_row(omniglot, monkeypatch, capsys):
    monkeypatch.setattr("sys.argv", ["table", "--models", "omniglot-siamese", "--episodes", "3"])
    monkeypatch.setattr(table, "TASKS", table.TASKS[:1] * 4)  # one compilation
    monkeypatch.setattr(table.runtime, "configure", lambda: None)
    table.run()
    header, _, first, *_ = capsys.readouterr().out.splitlines()
    assert header == "| Model | Task | Inductive | Transductive | Published |"
    assert re.fullmatch(r"\| omniglot-siamese \| 5-way 1-shot( \| \S+ ± \S+){2} \| 96.7 \|", first)


@pytest.fixture
def lake(omniglot, monkeypatch, capsys):
    def run(*arguments):
        monkeypatch.setattr("sys.argv", ["lake_runs", *arguments])
        monkeypatch.setattr(lake_runs.runtime, "configure", lambda: None)
        return lake_runs.guarded(lake_runs.run), *capsys.readouterr()

    return run


@pytest.mark.slow
def test_lakes_runs_reach_the_docs_figure(lake, results):
    result = json.loads(lake("--json")[1])
    stated = re.search(r"Lake's runs themselves[^|]*\| ([\d.]+)", results)[1]
    assert len(result["runs"]) == 20
    assert 100 * result["error"] == pytest.approx(float(stated), abs=0.3)  # one of 400 answers
    model, runs = load_model("omniglot-background"), lake_runs.read_runs()[16:18]
    hardest, *_, own = lake_runs.errors_by_protocol(model, runs, draws=10).values()
    assert own == pytest.approx(sum(result["runs"][16:18]) / 2) and 0.07 < hardest < 0.11


def test_lakes_runs_refuse_a_model_that_saw_their_alphabets(lake):
    status, _, err = lake("--model", "omniglot")
    assert status == 2 and "has seen evaluation alphabets" in err
