"""`fsl-jax serve`, on loopback."""

import io
import json
import signal
import socket
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import requests
import tifffile
from PIL import Image

from fsl_jax import Classifier, InputError, Inspector
from fsl_jax.cli.rows import prediction_row
from fsl_jax.data.images.opening import ImageFile
from fsl_jax.web import service
from fsl_jax.web.batcher import Batcher
from fsl_jax.web.service import Served, answering, make_service
from tests.helpers import SKETCHES, python_blocks, start

TOKEN = "a secret of enough letters"
QUERIES = sorted(SKETCHES.glob("new/*"))
MOON = QUERIES[0].read_bytes()


@pytest.fixture(scope="module")
def classifier():
    return Classifier.from_examples(SKETCHES / "examples", cache=False)


def served(classifier):
    return Served(
        "Prediction", lambda images: (prediction_row(*r, 1) for r in classifier.stream(images))
    )


@pytest.fixture(scope="module")
def address(classifier):
    with answering(lambda: served(classifier), "127.0.0.1", 0, "") as found:
        yield found


def post(address, content, **options):
    return requests.post(f"{address}/predict", data=content, timeout=60, **options)


def as_served(printed):
    rows = json.loads(printed, parse_float=lambda text: pytest.approx(float(text), abs=1e-5))
    return [row | {"path": "<bytes>"} for row in rows]


def test_each_client_gets_the_commands_row_whatever_the_others_send(cli, address):
    expected = as_served(
        cli("predict", "--support", SKETCHES / "examples", *QUERIES, "--format", "json")[1]
    )
    bodies = [body for path in QUERIES * 3 for body in (path.read_bytes(), MOON[:200])]
    with ThreadPoolExecutor(16) as clients:
        replies = list(clients.map(lambda body: post(address, body), bodies))
    assert [reply.json() for reply in replies[::2]] == expected * 3
    assert {reply.status_code for reply in replies[1::2]} == {400}
    assert "truncated" in replies[1].json()["error"]


@pytest.mark.parametrize(
    ("body", "cause"),
    [(b"", "no body"), (str(QUERIES[0]).encode(), "not an image"), (b'{"a": 1}', "not an image")],
)
def test_only_an_images_bytes_are_taken(address, body, cause):
    reply = post(address, body)
    assert reply.status_code == 400 and cause in reply.json()["error"]
    assert not body or "--data-binary" in reply.json()["error"]
    assert "--data-binary" in post(address, None, files={"image": MOON}).json()["error"]


def test_a_wrong_request_is_told_the_right_one(address):
    for path, status in [("/", 404), ("/predict", 405)]:
        reply = requests.get(address + path, timeout=60)
        assert reply.status_code == status and "POST an image's" in reply.json()["error"]
    assert "no parameters" in post(address, MOON, params={"top_k": 3}).json()["error"]


@pytest.mark.parametrize("kind", ["PNG", "TIFF", "JPEG"])
def test_too_many_pixels_are_refused_by_the_header(address, monkeypatch, kind):
    monkeypatch.setattr(service, "MOST_PIXELS", 9999)
    Image.effect_noise((100, 100), 50).save(content := io.BytesIO(), kind)
    reply = post(address, content.getvalue()[:1000])  # decoding this would fail, with 400
    assert reply.status_code == 413 and "10,000" in reply.json()["error"]


def test_a_tiffs_many_bands_count_and_an_icon_is_not_opened(address, monkeypatch):
    monkeypatch.setattr(service, "MOST_PIXELS", 9999)
    tifffile.imwrite(bands := io.BytesIO(), np.zeros((50, 50, 20), np.uint8), planarconfig="contig")
    Image.new("RGB", (16, 16)).save(icon := io.BytesIO(), "ICO")
    assert [post(address, each.getvalue()).status_code for each in (bands, icon)] == [413, 400]


def test_too_many_bytes_are_refused_with_or_without_a_stated_length(address):
    large = MOON + bytes(service.MOST_BYTES)
    assert [post(address, body).status_code for body in (large, iter([large]))] == [413, 413]
    assert post(address, iter([MOON])).json()["label"] == "moon"


def test_another_site_is_refused(address):
    for headers in ({"Host": "elsewhere.test"}, {"Origin": "http://elsewhere.test"}):
        assert post(address, MOON, headers=headers).status_code == 403
    assert post(address, MOON, headers={"Host": "localhost:1"}).ok


def test_any_other_address_takes_a_token(classifier, monkeypatch):
    monkeypatch.setattr(service, "is_loopback", lambda listener: False)
    for token in ("", "short"):
        with (
            pytest.raises(InputError, match="FSL_JAX_TOKEN"),
            answering(None, "127.0.0.1", 0, token),
        ):
            pass
    with answering(lambda: served(classifier), "127.0.0.1", 0, TOKEN) as address:
        for headers in ({}, {"Authorization": "Bearer wrong"}, {"Authorization": TOKEN}):
            assert post(address, MOON, headers=headers).status_code == 401
        assert post(
            address, MOON, headers={"Authorization": f"Bearer {TOKEN}", "Host": "a.test"}
        ).ok


def test_the_description_has_the_rows_fields(address):
    described = requests.get(f"{address}/openapi.json", timeout=60).json()
    content = described["paths"]["/predict"]["post"]["responses"]["200"]["content"]
    name = content["application/json"]["schema"]["$ref"].rpartition("/")[2]
    assert described["components"]["schemas"][name]["required"] == [*post(address, MOON).json()]


def held_at_first(batches, begun, go):
    def rows(images):
        batches.append([each.name for each in images])
        begun.set()
        go.wait(60)
        if "faulty" in batches[-1]:
            raise RuntimeError("faulty")
        return ({"path": each.name} for each in images)

    return rows


def test_waiting_requests_go_as_one_batch_and_a_failure_stays_with_its_own():
    batches, begun, go = [], threading.Event(), threading.Event()
    batcher = Batcher(held_at_first(batches, begun, go))
    with ThreadPoolExecutor(4) as clients:
        asked = []
        for number, name in enumerate(["first", "a", "faulty", "b"]):
            asked.append(clients.submit(batcher.row_for, ImageFile.in_memory(name, b"")))
            while not begun.wait(60) or batcher._queue.qsize() < number:
                pass
        go.set()
    assert batches[:2] == [["first"], ["a", "faulty", "b"]]
    assert [str(each.exception() or each.result()["path"]) for each in asked] == [
        *("first", "a", "faulty", "b")
    ]
    assert [each.exception() is None for each in asked] == [True, True, False, True]


def test_a_full_queue_is_refused_and_then_takes_requests_again(monkeypatch):
    monkeypatch.setattr(service, "MOST_IN_HAND", 1)
    begun, go = threading.Event(), threading.Event()
    app = make_service(Served("Prediction", held_at_first([], begun, go)), "", "127.0.0.1")
    with ThreadPoolExecutor(1) as client:
        first = client.submit(app.test_client().post, "/predict", data=MOON)
        begun.wait(60)
        refused = app.test_client().post("/predict", data=MOON)
        assert app.test_client().get("/health").status_code == 200
        go.set()
    assert (refused.status_code, refused.headers["Retry-After"]) == (503, "1")
    assert first.result().status_code == app.test_client().post("/predict", data=MOON).status_code


def test_a_transductive_classifier_is_not_served(classifier, refusal, tmp_path):
    classifier.with_head("tim").save(path := tmp_path / "tim.safetensors")
    assert "transductive" in refusal("serve", path, "--port", 0)


@pytest.mark.slow
@pytest.mark.parametrize("suffix", [".safetensors", ".onnx"])
@pytest.mark.parametrize("command", ["predict", "inspect"])
def test_the_command_serves_a_file_and_sigterm_finishes_the_request_in_hand(
    cli, classifier, tmp_path, monkeypatch, command, suffix
):
    path = tmp_path / f"saved{suffix}"
    if command == "predict":
        classifier.export(path)
    else:
        Inspector.from_examples(QUERIES[1:], "omniglot").with_threshold(0.01).save(path)
    expected = as_served(cli(command, "--support", path, QUERIES[0], "--format", "json")[1])
    server = start("-X", "importtime", "-m", "fsl_jax", "serve", path, "--port", 0)
    try:
        told = ThreadPoolExecutor(1).submit(server.stderr.read)
        address = server.stdout.readline().strip()
        monkeypatch.chdir(SKETCHES)
        example = next(b for b in python_blocks("deploying.md") if "urlopen" in b)
        exec(example.replace("http://127.0.0.1:8000", address), names := {})
        assert [names["answer"]] == expected

        place = "127.0.0.1", int(address.rpartition(":")[2])
        with socket.create_connection(place, 60) as client:
            head = (
                f"POST /predict HTTP/1.1\r\nHost: localhost\r\nContent-Length: {len(MOON)}\r\n\r\n"
            )
            client.sendall(head.encode() + MOON[:10])
            assert requests.get(f"{address}/health", timeout=60).ok  # so that one is accepted
            server.send_signal(signal.SIGTERM)
            with pytest.raises(ConnectionError):
                while True:
                    socket.create_connection(place, 60).close()
                    threading.Event().wait(0.05)
            client.sendall(MOON[10:])
            reply = client.makefile("rb").read()
        assert [json.loads(reply.partition(b"\r\n\r\n")[2])] == expected
        assert server.wait(60) == 0
        assert (" jaxlib\n" in told.result()) == (suffix != ".onnx")
    finally:
        server.kill()
