"""`cnnfam serve` under many clients, beside `Predictor` on the same files.

python benchmarks/server_load.py MODEL FOLDER --seconds 600

First comes a spell of good requests, for the rate. Then one request in five is a bad one. Every
reply is checked against `Predictor`'s. The clients share the server's cores.
"""

import http.client
import itertools
import json
import re
import subprocess
import sys
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import psutil
from absl import app, flags

import keras_cnnfam as cf

SECONDS = flags.DEFINE_float("seconds", 60, "Of mixed requests.")
CLIENTS = flags.DEFINE_integer("clients", 16, "Each sends a request when its last is answered.")

_SECONDS_FOR_A_RATE, _SPELLS = 15, 5

Case = tuple[bytes, dict[str, Any]]  # a body, and the row that it should get


def verdict(line: http.client.HTTPConnection, body: bytes, expected: dict[str, Any]) -> str:
    try:
        line.request("POST", "/predict", body)
        reply = line.getresponse()
        row = json.load(reply)
    except (OSError, http.client.HTTPException):
        line.close()
        return "lost"
    if "error" in expected:
        return "refused" if reply.status == 400 else "wrong"
    is_right = reply.status == 200 and row["labels"] == expected["labels"]
    return "right" if is_right and np.allclose(row["scores"], expected["scores"]) else "wrong"


def load(port: int, cases: list[Case], seconds: float) -> Counter[str]:
    end = time.perf_counter() + seconds

    def client(number: int) -> Counter[str]:
        line, verdicts = http.client.HTTPConnection("127.0.0.1", port), Counter[str]()
        for case in itertools.islice(itertools.cycle(cases), 7 * number, None):
            if time.perf_counter() > end:
                break
            verdicts[verdict(line, *case)] += 1
        return verdicts

    with ThreadPoolExecutor(CLIENTS.value) as clients:
        return sum(clients.map(client, range(CLIENTS.value)), Counter[str]())


def main(arguments: list[str]) -> None:
    _, model, folder = arguments
    bodies = [file.read_bytes() for file in sorted(Path(folder).rglob("*.[jJ][pP]*"))]
    predictor, started = cf.Predictor(model), time.perf_counter()
    good = list(zip(bodies, predictor.map(bodies), strict=True))
    own_rate = len(bodies) / (time.perf_counter() - started)
    bad = itertools.cycle([bodies[0][:2000], b"", b"not an image"])
    mixed = [case if at % 5 else (next(bad), {"error": ""}) for at, case in enumerate(good)]

    command = [sys.executable, "-m", "keras_cnnfam", "serve", model, "--port", "0"]
    server: Any = subprocess.Popen(command, stdout=subprocess.PIPE, text=True)
    try:
        port, started = (
            int(re.findall(r":(\d+)$", server.stdout.readline())[0]),
            time.perf_counter(),
        )
        rate = load(port, good, _SECONDS_FOR_A_RATE)["right"] / (time.perf_counter() - started)
        print(
            f"Images a second: Predictor {own_rate:.1f}, server {rate:.1f} ({rate / own_rate:.0%})"
        )
        for _ in range(_SPELLS):
            verdicts = load(port, mixed, SECONDS.value / _SPELLS)
            print(dict(verdicts), f"{psutil.Process(server.pid).memory_info().rss / 1e6:.0f} MB")
    finally:
        server.terminate()


if __name__ == "__main__":
    app.run(main)
