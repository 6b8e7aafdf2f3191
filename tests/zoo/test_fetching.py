"""Downloads, against a server of our own on the loopback interface."""

import hashlib
import http.server
import json
import os
import threading
from dataclasses import replace

import pytest
from support import run_python

import keras_cnnfam as cf
from keras_cnnfam.zoo.catalogue import records
from keras_cnnfam.zoo.fetching import fetch

CONTENT = bytes(range(256)) * 40
DIGEST = hashlib.sha256(CONTENT).hexdigest()


XET_HASH, XORB_HASH = "ab" * 32, "cd" * 32
# One uncompressed chunk: a version, its stored length, the scheme, and its plain length.
XORB = (b"\0" + len(CONTENT).to_bytes(3, "little")) * 2 + CONTENT


class Handler(http.server.BaseHTTPRequestHandler):
    """Serves `CONTENT`, as the hub and its Xet store would, with the fault that the path names."""

    def reply(self, body, headers=(), status=200):
        self.send_response(status)
        for name, value in {"Content-Length": len(body), **dict(headers)}.items():
            self.send_header(name, str(value))
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body[:100] if "cut" in self.path else body)

    def do_HEAD(self):
        if "/busy/" in self.path and not self.server.was_busy:
            self.server.was_busy = True
            return self.reply(b"", {"Retry-After": 0}, 429)
        headers = {"ETag": f'"{DIGEST}"', "X-Repo-Commit": "0" * 40}
        if "/xet/" in self.path:
            headers |= {"ETag": f'"{XET_HASH}"', "X-Linked-ETag": f'"{DIGEST}"'}
            headers |= {"X-Xet-Hash": XET_HASH, "X-Xet-Refresh-Route": f"{self.server.url}/token"}
        body = CONTENT[::-1] if "altered" in self.path else CONTENT
        self.reply(body, headers, 404 if "absent" in self.path or "/v2/" in self.path else 200)

    def do_GET(self):
        self.server.requests.append(self.path)
        url, chunks = self.server.url, {"start": 0, "end": 1}
        if self.path == "/token":
            token = {"X-Xet-Access-Token": "none", "X-Xet-Token-Expiration": 2**33}
            self.reply(b"{}", {"X-Xet-Cas-Url": url, **token})
        elif self.path.startswith("/v1/reconstructions"):
            term = {"hash": XORB_HASH, "unpacked_length": len(CONTENT), "range": chunks}
            span = {"start": 0, "end": len(XORB) - 1}
            places = {XORB_HASH: [{"range": chunks, "url": f"{url}/xorb", "url_range": span}]}
            plan = {"offset_into_first_range": 0, "terms": [term], "fetch_info": places}
            self.reply(json.dumps(plan).encode())
        elif self.path == "/xorb":
            self.reply(XORB, status=206)
        else:
            self.do_HEAD()

    def log_message(self, *args):
        pass


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.requests, server.url = [], f"http://127.0.0.1:{server.server_port}"
        server.was_busy = False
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
    assert (server.requests, list(cache.iterdir())) == (["/good.pth"], [cache / "good.pth"])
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


# The hub's client reads its settings once, on import.
FETCH = """
import sys
from dataclasses import replace
from keras_cnnfam.zoo.catalogue import records
from keras_cnnfam.zoo.fetching import fetch
for name in sys.argv[1:]:
    record = replace(records()["resnet34.a1_in1k"], name=name, location=f"hf:test/{name}")
    try:
        print(len(fetch(record).read_bytes()))
    except ValueError as error:
        print(" ".join(str(error).split()))
"""


@pytest.fixture
def from_hub(server, cache, monkeypatch):
    """Fetches with the client's defaults, whatever this machine has set."""
    for name in [name for name in os.environ if name.startswith(("HF_", "HUGGING"))]:
        monkeypatch.delenv(name)
    env = {"HF_ENDPOINT": server.url, "HF_HOME": str(cache.parent), "HF_HUB_DISABLE_TELEMETRY": "1"}
    return lambda *names, **more: run_python("-c", FETCH, *names, env=env | more).splitlines()


def test_a_busy_hub_is_asked_again(from_hub, server):
    assert from_hub("busy") == [str(len(CONTENT))] and server.was_busy


def test_hub_files_arrive_by_xet_or_http_and_are_checked(from_hub, server, cache):
    xet, good, absent, altered = from_hub("xet", "good", "absent", "altered")
    assert xet == good == str(len(CONTENT))
    assert "/xorb" in server.requests
    assert "404" in absent
    assert "truncated or altered" in altered
    assert {path.name.split(".")[0] for path in cache.iterdir()} == {"xet", "good"}

    # Offline, the hub's own cache serves what is whole, and damage to our copy is still found.
    (cache / "xet.safetensors").unlink()
    (cache / "good.safetensors").write_text("damaged later")
    server.requests.clear()
    xet, good, altered = from_hub("xet", "good", "altered", HF_HUB_OFFLINE="1")
    assert (xet, server.requests) == (str(len(CONTENT)), [])
    assert "is damaged" in good
    assert "offline mode" in altered.lower()


@pytest.mark.slow
def test_the_users_hub_cache_is_used_and_mended(from_hub, server, cache):
    for name, content in (("good", CONTENT), ("spoilt", b"spoilt")):
        repository = cache.parent / "hub" / f"models--test--{name}"
        (snapshot := repository / "snapshots" / ("0" * 40)).mkdir(parents=True)
        (snapshot / "model.safetensors").write_bytes(content)
    assert from_hub("good", "spoilt") == [str(len(CONTENT))] * 2
    assert [path for path in server.requests if "/resolve/" in path] == [
        "/test/spoilt/resolve/main/model.safetensors"
    ]
