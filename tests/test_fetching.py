"""Downloads, against a server of our own on the loopback interface."""

import hashlib
import http.server
import threading
from dataclasses import replace

import pytest
from support import run_python

import keras_cnnfam as cf
from keras_cnnfam.weights.catalogue import records
from keras_cnnfam.weights.fetching import fetch

CONTENT = bytes(range(256)) * 40
DIGEST = hashlib.sha256(CONTENT).hexdigest()


class Handler(http.server.BaseHTTPRequestHandler):
    """Serves `CONTENT`, as the hub would, with the fault that the path names."""

    def do_HEAD(self):
        self.send_response(404 if "absent" in self.path else 200)
        self.send_header("Content-Length", str(len(CONTENT)))
        self.send_header("ETag", f'"{DIGEST}"')
        self.send_header("X-Repo-Commit", "0" * 40)
        self.end_headers()

    def do_GET(self):
        self.server.requests += 1
        self.do_HEAD()
        body = CONTENT[::-1] if "altered" in self.path else CONTENT
        self.wfile.write(body[:100] if "cut" in self.path else body)

    def log_message(self, *args):
        pass


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.requests, server.url = 0, f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("CNNFAM_WEIGHTS", str(tmp_path / "cache"))
    return tmp_path / "cache"


def record_at(url):
    return replace(records()["squeezenet.tv_in1k"], location=url, checksum=f"sha256:{DIGEST}")


def test_a_file_is_downloaded_once_and_checked_on_every_use(server, cache):
    record = record_at(f"{server.url}/good.pth")
    assert fetch(record).read_bytes() == fetch(record).read_bytes() == CONTENT
    assert (server.requests, list(cache.iterdir())) == (1, [cache / "good.pth"])
    (cache / "good.pth").write_bytes(CONTENT[:100])
    with pytest.raises(cf.UsageError, match=f"good.pth is damaged.*100 bytes.*folder {cache}"):
        fetch(record)


@pytest.mark.parametrize(
    ("name", "cause"), [("absent", "404"), ("cut", "100"), ("altered", f"not sha256:{DIGEST}")]
)
def test_a_failure_names_file_cause_and_cache_and_leaves_nothing(name, cause, server, cache):
    with pytest.raises(cf.UsageError, match=f"{name}.pth: .*{cause}.*cache folder {cache}"):
        fetch(record_at(f"{server.url}/{name}.pth"))
    assert not list(cache.iterdir())


def test_a_hub_file_is_checked_against_the_hash_that_the_hub_declares(server, cache):
    # The hub's client reads its address once, on import.
    program = """
from dataclasses import replace
from keras_cnnfam.weights.catalogue import records
from keras_cnnfam.weights.fetching import cache_folder, fetch
def attempt(repository):
    try:
        print(fetch(replace(records()["resnet34.a1_in1k"], location=repository)).name)
    except ValueError as error:
        print(" ".join(str(error).split()))
    print(sorted(path.name for path in cache_folder().iterdir()))
for repository in ("hf:test/absent", "hf:test/altered", "hf:test/good"):
    attempt(repository)
(cache_folder() / "resnet34.a1_in1k.safetensors").write_text("damaged later")
attempt("hf:test/good")
"""
    env = {"HF_ENDPOINT": server.url, "HF_HOME": str(cache.parent), "HF_HUB_OFFLINE": "0"}
    env |= {"HF_HUB_DISABLE_TELEMETRY": "1", "HF_HUB_DISABLE_XET": "1"}
    absent, kept, altered, kept_too, good, files, later, _ = run_python(
        "-c", program, env=env
    ).splitlines()
    assert "404" in absent
    assert "truncated or altered" in altered
    assert kept == kept_too == "[]"
    assert files == str([good, f"{good}.sha256"])
    assert "is damaged" in later
