import os
import queue
import socket
from types import SimpleNamespace

import pytest
import requests

from fsl_jax import InputError
from fsl_jax.labelling import Pile
from fsl_jax.web import server
from fsl_jax.web.app import make_app
from fsl_jax.web.server import serving
from fsl_jax.web.work import Work

ONE = {"number": 0, "label": "a", "seen": None}
TAB = {"tab": "t", "watched": []}
ACT = {"kind": "answer", "answers": [ONE], "create": True}
ANSWER = TAB | {"id": 1, "act": ACT}


@pytest.fixture
def work(backbone, photos, tmp_path):
    with Pile(photos / "new", tmp_path / "labels.csv", model=backbone) as pile:
        yield Work(pile=pile, secret="s")


@pytest.fixture
def client(work):
    return make_app(work).test_client()


@pytest.mark.parametrize(
    ("secret", "headers"),
    [
        ("", {}),
        ("/guess", {}),
        ("/é", {}),
        ("/s", {"Host": "elsewhere.example"}),
        ("/s", {"Host": "localhost.elsewhere.example:80"}),
        ("/s", {"Origin": "http://elsewhere.example"}),
        ("/s", {"Origin": "http://localhost:81"}),
        ("/s", {"Origin": "null"}),
        ("/s", {"Sec-Fetch-Site": "cross-site"}),
        ("/s", {"Sec-Fetch-Site": "same-site"}),
    ],
)
def test_other_users_sites_and_host_names_are_refused(client, tmp_path, secret, headers):
    assert client.post(f"{secret}/change", json=ANSWER, headers=headers).status_code == 403
    assert client.post(f"{secret}/state", json=TAB, headers=headers).status_code == 403
    for path in ("/", "/image/0", "/all-labels.csv"):
        assert client.get(secret + path, headers=headers).status_code == 403
    assert not (tmp_path / "labels.csv").exists()
    assert client.post("/s/change", json=ANSWER).status_code == 200


def test_only_the_pools_images_and_the_pages_files_are_served(client, photos, monkeypatch):
    monkeypatch.setattr("mimetypes.guess_type", lambda *_, **__: ("text/plain", None))  # Windows
    assert client.get("/s/image/23").mimetype == "image/jpeg"
    assert client.get("/s/static/page.js").mimetype == "text/javascript"
    for path in ("/image/24", "/image/-1", f"/image{photos}/examples/a/0.png", "/static/../app.py"):
        assert client.get("/s" + path).status_code == 404


@pytest.mark.parametrize(
    ("change", "status"),
    [
        ({"kind": None}, 400),
        ({"create": False}, 409),
        ({"answers": []}, 400),
        ({"answers": [ONE | {"seen": "b"}]}, 409),
        ({"answers": [ONE | {"number": 24}]}, 400),
        ({"answers": [ONE | {"number": "0"}]}, 400),
        ({"answers": [ONE | {"label": 1}]}, 400),
        ({"answers": [ONE | {"label": "None of these"}]}, 400),
        ({"answers": [ONE | {"label": "x" * 2**23}]}, 413),
    ],
)
def test_a_bad_answer_gets_a_message_and_saves_nothing(client, work, change, status):
    reply = client.post("/s/change", json=ANSWER | {"act": ACT | change})
    assert (reply.status_code, "error" in reply.json, work.pile.counts()) == (status, True, {})


@pytest.mark.parametrize(
    "change", [{"id": None}, {"act": 1}, {"tab": 1}, {"watched": ["0"]}, {"listing": {"label": 1}}]
)
def test_a_malformed_request_is_refused(client, work, change):
    assert client.post("/s/change", json=ANSWER | change).status_code == 400
    assert work.pile.counts() == {}


def test_embedding_shows_its_progress():
    client = make_app(Work(done=3, total=9, secret="s")).test_client()
    assert client.post("/s/state", json=TAB).json["state"]["embedding"] == {"done": 3, "total": 9}


def test_a_port_in_use_is_a_clear_error():
    with socket.create_server(("127.0.0.1", 0)) as taken, pytest.raises(InputError, match="port"):
        serving(Work(), taken.getsockname()[1]).__enter__()


def test_the_browser_gets_a_ticket_that_works_once_and_for_no_other_user(monkeypatch):
    def of_another_user():
        rows = [line.split() for line in connections.read_text().splitlines()]
        return "\n".join(" ".join([*row[:7], str(os.getuid() + 1), *row[8:]]) for row in rows)

    opened, work, connections = queue.Queue(), Work(), server.CONNECTIONS
    monkeypatch.setenv("DISPLAY", ":9")
    monkeypatch.setattr("webbrowser.open", opened.put)
    with serving(work) as address, server.shown_in_browser(address):
        ticket = opened.get(timeout=60)
        assert ticket.startswith("http://127.0.0.1:") and work.secret not in ticket
        assert requests.get(ticket[:-1]).status_code == 403
        with monkeypatch.context() as patch:
            patch.setattr(server, "CONNECTIONS", SimpleNamespace(read_text=of_another_user))
            assert requests.get(ticket).status_code == 403
        reply = requests.get(ticket)
        assert (reply.status_code, reply.url) == (200, address)
        assert requests.get(ticket).status_code == 403
