import hashlib
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from fsl_jax.data.builtin import downloads

CONTENT = b"content" * 1000


@pytest.fixture
def get(tmp_path, monkeypatch):
    """Download from a server whose first replies are these. It serves as a proxy too."""
    monkeypatch.setattr(downloads, "TIMEOUT_SECONDS", (2, 0.3))
    monkeypatch.setattr(downloads, "BACKOFF_SECONDS", 0)
    replies, over = [], threading.Event()

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            reply = replies.pop(0) if replies else 200
            if reply != "silence":
                self.send_response(200 if reply == "stall" else reply)
                self.send_header("Content-Length", len(CONTENT))
                self.end_headers()
                self.wfile.write(CONTENT[: 9 if reply == "stall" else None])
            if reply in ("silence", "stall"):
                over.wait()

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()

        def get(*first, url=f"http://127.0.0.1:{server.server_port}/a"):
            replies[:] = first
            digest = hashlib.sha256(CONTENT).hexdigest()
            downloads.download(url, len(CONTENT), digest, tmp_path / "a")
            return (tmp_path / "a").read_bytes()

        get.port = server.server_port
        yield get
        over.set()
        server.shutdown()


@pytest.mark.parametrize("first", [503, "silence", "stall"])
def test_one_bad_reply_is_tried_again(get, first):
    assert get(first) == CONTENT


@pytest.mark.parametrize(("replies", "cause"), [(["stall"] * 3, "timed out"), ([404], "404")])
def test_a_stall_times_out_and_leaves_nothing(get, tmp_path, replies, cause):
    with pytest.raises(downloads.UnreachableError, match=cause):
        get(*replies)
    assert not list(tmp_path.iterdir())


def test_all_proxy_is_used_and_its_password_never_shown(get, monkeypatch):
    for name in ("no_proxy", "NO_PROXY", "http_proxy", "HTTP_PROXY"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("all_proxy", f"http://me:secret@127.0.0.1:{get.port}")
    assert get(url="http://127.0.0.1:1/a") == CONTENT
    for proxy in (
        "http://me:secret@127.0.0.1:1",
        "socks9://me:secret@127.0.0.1:1",
        "http://me:secret@",
    ):
        monkeypatch.setenv("all_proxy", proxy)
        with pytest.raises(downloads.UnreachableError) as caught:
            get(url="http://you:secret@127.0.0.1:1/a")
        assert "secret" not in str(caught.value)


def test_the_users_certificates_are_the_ones_read(get, monkeypatch):
    monkeypatch.setenv("REQUESTS_CA_BUNDLE", "/no/such/bundle.pem")
    with pytest.raises(downloads.UnreachableError, match=r"/no/such/bundle\.pem"):
        get(url="https://127.0.0.1:1/a")
