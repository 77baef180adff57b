"""Downloads, from a server on loopback that answers as the hub does."""

import hashlib
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from huggingface_hub import constants

from fsl_jax import Classifier, InputError, load_model
from fsl_jax.models.hub import WEIGHTS
from tests.helpers import PUBLISHED, assert_identical

COMMIT = "c0ffee" + "0" * 34


class Hub(BaseHTTPRequestHandler):
    def do_HEAD(self):
        self.do_GET()

    def do_GET(self):
        hub = self.server
        hub.asked.append(self.path)
        *_, name, _, _, file = self.path.split("/")
        path, status, headers = PUBLISHED / name / file, 200, {"X-Repo-Commit": COMMIT}
        content = path.read_bytes() if path.exists() else b""
        headers["ETag"] = hashlib.sha1(content).hexdigest()
        if file in hub.refused or not content:
            status, content = hub.refused.get(file, 404), b""
            headers |= {"X-Error-Code": "EntryNotFound"} if status == 404 else {}
        elif (wanted := self.headers["Range"]) and hub.has_ranges:
            first, last = map(int, re.findall(r"\d+", wanted))
            status, content = 206, content[first : min(last + 1, hub.cut_at)]
        self.send_response(status)
        for key, value in (headers | {"Content-Length": len(content)}).items():
            self.send_header(key, value)
        self.end_headers()
        if self.command == "GET":
            hub.sent += self.wfile.write(content) * (file == WEIGHTS)

    def log_message(self, *_):
        pass


@pytest.fixture
def hub(tmp_path, monkeypatch):
    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        vars(server).update(asked=[], sent=0, has_ranges=True, refused={}, cut_at=10**9)
        address = f"http://127.0.0.1:{server.server_port}"
        for name, value in {
            "ENDPOINT": address,
            "HUGGINGFACE_CO_URL_TEMPLATE": address + "/{repo_id}/resolve/{revision}/{filename}",
            "HF_HUB_CACHE": str(tmp_path / "hub"),
            "HF_ASSETS_CACHE": str(tmp_path / "assets"),
        }.items():
            monkeypatch.setattr(constants, name, value)
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


def test_only_the_image_side_is_fetched_once_and_its_size_is_said(hub, capsys):
    model = load_model("maker/siglip")
    assert_identical(model.variables, load_model(PUBLISHED / "siglip").variables)
    assert 0 < hub.sent < 0.85 * (PUBLISHED / "siglip" / WEIGHTS).stat().st_size
    assert re.search(r"the image side of maker/siglip .*: \d+ MB", capsys.readouterr().err)
    hub.asked.clear()
    assert_identical(load_model(f"maker/siglip@{COMMIT}").variables, model.variables)
    assert not hub.asked and not capsys.readouterr().err


def test_a_server_without_ranges_gives_the_whole_file(hub):
    hub.has_ranges = False
    assert_identical(*(load_model(m).variables for m in ("maker/siglip", PUBLISHED / "siglip")))


def test_a_download_that_is_cut_short_is_not_kept(hub):
    hub.cut_at = (PUBLISHED / "siglip" / WEIGHTS).stat().st_size - 100
    with pytest.raises(InputError, match="cut short"):
        load_model("maker/siglip")
    hub.cut_at = 10**9
    assert_identical(*(load_model(m).variables for m in ("maker/siglip", PUBLISHED / "siglip")))


def test_a_saved_classifier_keeps_the_revision_and_needs_no_hub(hub, photos, tmp_path):
    classifier = Classifier.from_examples(photos / "examples", "maker/dinov2")
    classifier.save(tmp_path / "saved.safetensors")
    hub.asked.clear()
    loaded = Classifier.load(tmp_path / "saved.safetensors")
    assert loaded.model.origin.items() >= {"pretrained": "maker/dinov2", "revision": COMMIT}.items()
    assert loaded.predict(photos / "new") == classifier.predict(photos / "new") and not hub.asked


@pytest.mark.parametrize(
    ("file", "status", "cause"),
    [
        (WEIGHTS, 404, "no other kind of weights is read"),
        ("config.json", 403, "no folder here.*cannot download"),
        ("preprocessor_config.json", 403, "cannot download preprocessor"),  # and is not guessed
    ],
)
def test_a_file_that_is_missing_or_refused_is_named(hub, file, status, cause):
    hub.refused[file] = status
    with pytest.raises(InputError, match=cause):
        load_model("maker/vit")


def test_a_model_with_no_preprocessor_gets_its_familys_scaling(hub):
    hub.refused["preprocessor_config.json"] = 404
    for _ in ("asked", "remembered"):
        assert load_model("maker/vit").network.mean == (0.5, 0.5, 0.5)


@pytest.mark.parametrize("typed", ["runs/mistyped", "gone/a.safetensors", "gone/a.onnx", "a/b/c"])
def test_a_mistyped_path_is_sent_to_no_server(hub, tmp_path, monkeypatch, typed):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "runs").mkdir()
    with pytest.raises(InputError, match="there is no model at"):
        load_model(typed)
    assert not hub.asked


def test_offline_the_message_says_so_and_what_else_serves(hub, monkeypatch):
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    with pytest.raises(InputError, match=r"cannot download .*timm/.*OFFLINE is set.*name a folder"):
        load_model("resnet18")
