"""Whatever ends `predict` early, what it finished is kept, and the status says so."""

import io
import json
import os
import shutil
import signal
import sys
from pathlib import Path

import jax
import pytest

from fsl_jax.cli import compilation_cache
from fsl_jax.cli.main import guarded, main
from fsl_jax.data.images import reader
from fsl_jax.jobs import embedder
from tests.helpers import SKETCHES, write_glyphs


@pytest.fixture
def job(tmp_path, monkeypatch):
    monkeypatch.setattr(embedder, "IMAGES_A_CHUNK", 2)
    queries = shutil.copytree(SKETCHES / "new", tmp_path / "new")
    flags = ["--format", "json", "--report", tmp_path / "r.html", "--model", "omniglot"]
    return list(map(str, ["predict", "--support", SKETCHES / "examples", queries, *flags]))


@pytest.mark.parametrize("flags", [[], ["--transductive"]])
@pytest.mark.parametrize(
    ("mishap", "status", "rows"),
    [
        (lambda path: path.write_text("junk"), 2, 3),
        (lambda path: path.unlink(), 2, 3),
        (lambda path: signal.raise_signal(signal.SIGINT), 130, 2),
        (lambda path: signal.raise_signal(signal.SIGTERM), 143, 2),
    ],
)
def test_a_late_mishap(cli, job, tmp_path, monkeypatch, mishap, status, rows, flags):
    def settled(source, real=reader.settled):
        if source.name.endswith("d.png"):
            mishap(source.path)
        return real(source)

    monkeypatch.setattr(reader, "settled", settled)
    found, out, _ = cli(*job, *flags, "--sort-into", tmp_path / "sorted")
    assert (found, [row["label"] for row in json.loads(out)]) == (
        status,
        ["moon", "fish", "star"][:rows],
    )
    assert f"{5 - rows} images are missing" in (tmp_path / "r.html").read_text(encoding="utf-8")
    assert len(list(tmp_path.glob("sorted/*/*"))) == rows


def test_a_closed_pipe_keeps_the_report(job, tmp_path, monkeypatch):
    reading, writing = os.pipe()
    os.close(reading)
    with os.fdopen(writing, "w") as pipe:
        monkeypatch.setattr(sys, "stdout", pipe)
        assert main(job) == 141
    assert "a.png" in (tmp_path / "r.html").read_text(encoding="utf-8")


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")
def test_a_full_disk_under_stdout(job, capsys, monkeypatch):
    with Path("/dev/full").open("w") as full:
        monkeypatch.setattr(sys, "stdout", full)
        assert main(job) == 2
    assert "error: the output: No space left" in capsys.readouterr().err


def test_csv_is_utf8_on_a_cp1252_stream(tmp_path, monkeypatch):
    support = write_glyphs(tmp_path, ["魚", "b"], 1)
    monkeypatch.setattr(sys, "stdout", stream := io.TextIOWrapper(io.BytesIO(), "cp1252"))
    assert main(["predict", "--support", str(support), str(support), "--format", "csv"]) == 0
    assert ",魚," in stream.buffer.getvalue().decode()


@pytest.fixture
def own_compilation_cache(tmp_path, monkeypatch):
    from jax.experimental.compilation_cache.compilation_cache import reset_cache

    names = (
        "compilation_cache_dir",
        "compilation_cache_max_size",
        "persistent_cache_min_compile_time_secs",
    )
    before = {f"jax_{name}": jax.config.values[f"jax_{name}"] for name in names}
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setattr(compilation_cache, "MOST_BYTES", 20_000)
    jax.config.update("jax_compilation_cache_dir", None)
    compilation_cache.turn_on()
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
    reset_cache()
    yield tmp_path / "fsl-jax" / "compiled"
    for name, value in before.items():
        jax.config.update(name, value)
    reset_cache()


def test_the_compilation_cache_is_bounded_and_mended(own_compilation_cache, capsys):
    def compile_anew(factor):
        assert guarded(lambda: jax.jit(lambda x: x * factor)(1.0)) == 0
        return list(own_compilation_cache.glob("*-cache"))

    (entry,) = compile_anew(2)
    entry.write_bytes(b"junk")
    assert compile_anew(2) == [entry] and entry.read_bytes() != b"junk"
    entries = [compile_anew(factor) for factor in range(3, 33)][-1]
    assert 1 < len(entries) < 30 and sum(each.stat().st_size for each in entries) <= 20_000
    assert capsys.readouterr().err == ""
