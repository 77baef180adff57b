"""Input of another shape gets a message, and a command does only what it was asked."""

import json

import pytest

from fsl_jax.cli import model_flags
from tests.helpers import ROOT, SKETCHES

RESULT = ROOT / "tests" / "samples" / "version-3" / "finished-run" / "result.json"


@pytest.mark.parametrize("odd", ["absent", None, "text", [], [["a"]], {"a": []}, 1.5])
def test_a_result_with_any_field_changed_gives_a_table_or_a_message(cli, tmp_path, odd):
    sound, statuses = json.loads(RESULT.read_text()), set()
    for field in sound:
        changed = {name: value for name, value in sound.items() if name != field}
        (tmp_path / "a.json").write_text(
            json.dumps(changed | ({field: odd} if odd != "absent" else {}))
        )
        statuses.add(cli("table", RESULT, tmp_path / "a.json", "--format", "csv")[0])
    assert statuses == {0, 2}


def test_every_releases_result_makes_a_table(cli):
    assert cli("table", *ROOT.glob("tests/samples/*/finished-run"))[0] == 0


@pytest.mark.parametrize("key", ["data", "out", "init", "splits"])
def test_a_nul_in_a_config_file(refusal, tmp_path, key):
    values = {"data": "glyphs", "out": tmp_path / "run"} | {key: r"a\u0000b"}
    (tmp_path / "a.toml").write_text("".join(f'{k} = "{v}"\n' for k, v in values.items()))
    assert f"{key} holds a NUL" in refusal("train", "relation", "--config", tmp_path / "a.toml")


def test_check_runs_no_other_model_unasked(cli, monkeypatch):
    model = model_flags.load_model("omniglot")
    monkeypatch.setattr(model_flags, "choose_model", lambda *_, **__: "resnet18")
    monkeypatch.setattr(model_flags, "load_model", lambda *_, **__: model)
    result = json.loads(cli("check", "--support", SKETCHES / "examples", "--json")[1])
    assert [each["model"] for each in result["models"]] == ["resnet18"]
