"""`cnnfam serve` in a process of its own, on a free port of this machine."""

import contextlib
import http.client
import json
import re
import subprocess
import sys
import time


@contextlib.contextmanager
def serving(model, *flags, env=None):
    """Yield the port."""
    command = [sys.executable, "-m", "keras_cnnfam", "serve", model, "--port", "0", *flags]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=env) as process:
        try:
            yield int(re.search(r"127\.0\.0\.1:(\d+)", process.stdout.readline())[1])
        finally:
            process.terminate()


def ask(port, path, body=None, headers=None):
    """Return the status, and the reply: parsed if it is JSON."""
    with contextlib.closing(http.client.HTTPConnection("127.0.0.1", port, timeout=30)) as line:
        contents = json.dumps(body) if isinstance(body, dict) else body
        line.request("GET" if body is None else "POST", path, contents, headers or {})
        reply = line.getresponse()
        if reply.headers["content-type"] == "image/png":
            return reply.status, reply.read()
        is_json = reply.headers["content-type"] == "application/json"
        return reply.status, json.load(reply) if is_json else reply.read().decode()


def wait_until(condition):
    deadline = time.monotonic() + 20
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)
