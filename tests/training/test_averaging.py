import json
import sys

import jax
import numpy as np
import pytest

from fsl_jax import EpisodeShape, load_model, open_dataset
from fsl_jax.methods import Prototypical
from fsl_jax.networks import Conv4
from fsl_jax.training import Recipe, averaging, initial_state, make_step, plan, run_plan
from tests.helpers import assert_close, noise


def test_it_is_the_weighted_mean_of_the_updates_alone():
    weights = noise(6, 3)
    variables = averaging.started({"params": weights[0], "batch_stats": {}, "other": 1})
    for step in range(1, 6):
        variables = averaging.updated(variables | {"params": weights[step]}, 0.8, np.int32(step))
    expected = np.average(weights[1:], axis=0, weights=0.8 ** np.arange(4, -1, -1))
    assert_close(averaging.for_use(variables), {"params": expected, "batch_stats": {}, "other": 1})


@pytest.mark.slow
def test_a_run_keeps_the_average_of_varying_episodes_that_compile_once(
    drawings, tmp_path, monkeypatch
):
    settings = {"train_way": 4, "train_shot": 3, "min_train_way": 2, "min_train_shot": 1}
    settings |= {"steps": 6, "validations": 1, "episodes_per_step": 1, "optimiser": "adam"}
    data = open_dataset(drawings)
    task = {"way": 3, "shot": 2, "min_way": 2, "min_shot": 1}
    request = plan("prototypical", data, width=8, average_weights=0.5, **task, **settings)
    monkeypatch.setitem(sys.modules, "fsl_jax.reports.plots", None)
    outcome = run_plan(request, tmp_path, episodes=20, plots=False)
    assert not (tmp_path / "plots").exists() and "verification" not in outcome.result
    assert (outcome.result["min_way"], outcome.result["min_shot"]) == (2, 1)
    assert len(outcome.trials.genuine)

    traces, loss = [], Prototypical.loss
    recipe = Recipe(average_weights=0.0).filled(request.recipe)
    state = initial_state(method := Prototypical(Conv4(8)), recipe, request.preprocessing.shape)
    monkeypatch.setattr(Prototypical, "loss", lambda *given: traces.append(1) or loss(*given))
    names = json.loads((tmp_path / "splits.json").read_text())["train"]
    bank = data.read(names, request.preprocessing).on_device()
    step, seen = make_step(method, recipe), []
    for _ in range(6):
        state, _ = step(state, bank)
        seen.append(jax.tree.map(np.array, state.variables))
    shares = 0.5 ** np.arange(5, -1, -1)
    expected = jax.tree.map(lambda *each: np.average(each, axis=0, weights=shares), *seen)
    assert len(traces) == 1 and recipe.shape == EpisodeShape(4, 3, 2, 2, 1)
    assert_close(load_model(tmp_path).variables, expected)
