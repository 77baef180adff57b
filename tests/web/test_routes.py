import socket

import pytest

from fsl_jax import InputError
from fsl_jax.labelling import Pile
from fsl_jax.web.app import Work, make_app
from fsl_jax.web.server import serving


@pytest.fixture
def work(backbone, photos, tmp_path):
    with Pile(photos / "new", tmp_path / "labels.csv", model=backbone) as pile:
        yield Work(pile=pile)


@pytest.fixture
def client(work):
    return make_app(work).test_client()


@pytest.mark.parametrize(
    "headers",
    [
        {"Host": "elsewhere.example"},
        {"Host": "localhost.elsewhere.example:80"},
        {"Origin": "http://elsewhere.example"},
        {"Origin": "http://localhost:81"},
        {"Origin": "null"},
        {"Sec-Fetch-Site": "cross-site"},
        {"Sec-Fetch-Site": "same-site"},
    ],
)
def test_other_sites_and_host_names_are_refused(client, work, tmp_path, headers):
    answer = {"numbers": [0], "label": "a", "edition": work.edition}
    assert client.post("/answer", json=answer, headers=headers).status_code == 403
    for path in ("/", "/state", "/image/0", "/all-labels.csv"):
        assert client.get(path, headers=headers).status_code == 403
    assert not (tmp_path / "labels.csv").exists()
    assert client.post("/answer", json=answer).status_code == 200


def test_only_the_pools_images_are_served(client, photos):
    assert client.get("/image/23").mimetype == "image/jpeg"
    for path in ("/image/24", "/image/-1", f"/image{photos}/examples/a/0.png", "/static/../app.py"):
        assert client.get(path).status_code == 404


@pytest.mark.parametrize(
    ("change", "status"),
    [
        ({"edition": "of an earlier start"}, 409),
        ({"numbers": [24]}, 400),
        ({"numbers": ["0"]}, 400),
        ({"numbers": []}, 400),
        ({"label": 1}, 400),
        ({"label": "x" * 2**21}, 413),
    ],
)
def test_a_bad_answer_gets_a_message_and_saves_nothing(client, work, change, status):
    answer = {"numbers": [0], "label": "a", "edition": work.edition} | change
    reply = client.post("/answer", json=answer)
    assert (reply.status_code, list(reply.json), work.pile.counts()) == (status, ["error"], {})


def test_embedding_shows_its_progress():
    client = make_app(Work(done=3, total=9)).test_client()
    assert client.get("/state").json["embedding"] == {"done": 3, "total": 9}


def test_a_port_in_use_is_a_clear_error():
    with socket.create_server(("127.0.0.1", 0)) as taken, pytest.raises(InputError, match="port"):
        serving(Work(), taken.getsockname()[1]).__enter__()
