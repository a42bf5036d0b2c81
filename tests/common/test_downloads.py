"""Corpora and models, from a server of the test's own."""

import hashlib
import http.server
import threading

import pytest

from rolemask_common.basics.errors import UserError
from rolemask_common.modeling.pretrained import resolve
from rolemask_common.storage import downloads
from support import use_hub

BODY = b"a corpus\n" * 1000
SUM = hashlib.sha256(BODY).hexdigest()


@pytest.fixture
def server(cache, monkeypatch):
    """`answer(path)` gives a status, headers and a body. The length that is sent may be false."""

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            found.requests += 1
            status, headers, body = found.answer(self.path)
            self.send_response(status)
            for name, value in ({"Content-Length": len(body)} | headers).items():
                self.send_header(name, str(value))
            self.end_headers()
            if self.command == "GET":
                self.wfile.write(body)

        do_HEAD = do_GET

        def log_message(self, *_):
            pass

    monkeypatch.delenv("ROLEMASK_DATA", raising=False)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    found = http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    found.requests, found.waits, found.url = 0, [], f"http://127.0.0.1:{found.server_port}"
    found.answer = lambda _: (200, {}, BODY)
    monkeypatch.setattr("time.sleep", found.waits.append)
    threading.Thread(target=found.serve_forever, args=(0.01,), daemon=True).start()
    yield found
    found.shutdown()


def fetch(server):
    return downloads.fetch("a", SUM, f"{server.url}/a")


def test_a_download_is_kept_checked_and_mended(server):
    path = fetch(server)
    assert fetch(server).read_bytes() == BODY
    assert server.requests == 1
    path.write_bytes(BODY[:10])
    assert fetch(server).read_bytes() == BODY


@pytest.mark.parametrize(
    ("answer", "cause", "requests"),
    [
        ((200, {"Content-Length": len(BODY)}, BODY[:100]), "cut short", downloads.ATTEMPTS),
        ((200, {}, BODY.upper()), "checksum", 1),
        ((404, {}, b""), "HTTP 404", 1),
        ((429, {"Retry-After": 3600}, b""), "limits the rate.*3600 s", 1),
    ],
    ids=["cut", "changed", "gone", "limited"],
)
def test_a_broken_download_leaves_nothing(server, cache, answer, cause, requests):
    server.answer = lambda _: answer
    with pytest.raises(UserError, match=cause):
        fetch(server)
    assert server.requests == requests
    assert not [path for path in cache.rglob("*") if path.is_file()]


def test_retry_after_is_honoured_and_said(server, capsys):
    answers = iter([(429, {"Retry-After": 17}, b""), (503, {}, b""), (200, {}, BODY)])
    server.answer = lambda _: next(answers)
    assert fetch(server).read_bytes() == BODY
    assert server.waits == [17, 2]
    assert "Trying again in 17 seconds" in capsys.readouterr().err


def test_the_mirror_is_read_first_and_is_checked_too(server, tmp_path, monkeypatch):
    monkeypatch.setenv("ROLEMASK_DATA", str(tmp_path))
    (tmp_path / "a").write_bytes(BODY)
    assert fetch(server) == tmp_path / "a"
    assert server.requests == 0
    (tmp_path / "a").write_bytes(b"other")
    with pytest.raises(UserError, match="checksum"):
        fetch(server)


COMMIT = "a" * 40
FILE = {"X-Repo-Commit": COMMIT, "ETag": '"abc"', "Content-Length": len(BODY)}


@pytest.mark.parametrize(
    ("answer", "cause"),
    [
        ((401, {"X-Error-Code": "GatedRepo"}, b""), "it is gated"),
        ((429, {"Retry-After": 9}, b""), "limits the rate.*in 9 seconds"),
        ((200, FILE, BODY[:100]), "cut short"),
        ((401, {}, b""), "refuses your token"),
        ((404, {"X-Error-Code": "EntryNotFound"}, b""), "has no config.json"),
    ],
    ids=["gated", "limited", "cut", "token", "no model"],
)
def test_each_failure_of_the_hub_has_its_own_message(server, tmp_path, monkeypatch, answer, cause):
    server.answer = lambda _: answer
    use_hub(monkeypatch, server.url, tmp_path)
    monkeypatch.setenv("HF_TOKEN", "bad")
    with pytest.raises(UserError, match=cause):
        resolve("a/b")
