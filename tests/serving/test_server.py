"""`cnnfam serve`, through a real socket."""

import base64
import contextlib
import io
import os
import shutil
import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import tensorflow as tf
from PIL import Image
from servers import ask, serving, wait_until
from support import colour_model, pixels

import keras_cnnfam as cf
from keras_cnnfam.cli.main import main
from keras_cnnfam.serving.server import limits
from keras_cnnfam.serving.server.batching import Batcher

NAMES = ("<img src=x onerror=document.title='run'>", "grün", "blue")
V1 = "/v1/models/model:predict"


def photo(channel, size=(30, 20)):
    file = io.BytesIO()
    Image.new("RGB", size, tuple(np.eye(3, dtype=int)[channel] * 150)).save(file, "PNG")
    return file.getvalue()


def b64(contents):
    return {"b64": base64.b64encode(contents).decode()}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("served")
    cf.export(colour_model(NAMES), folder / "m.tflite", "litert")
    cf.export(colour_model("xyz"), folder / "next.tflite", "litert")
    cf.export(colour_model(NAMES), folder / "saved")
    return folder


@pytest.fixture(scope="module")
def port(folder):
    with serving(folder / "m.tflite") as port:
        yield port


def test_concurrent_uploads_each_get_their_own_answer_or_error(port, folder):
    bodies = [photo(n % 3) if n % 4 else photo(0)[:50] for n in range(48)]
    with ThreadPoolExecutor(16) as clients:
        replies = list(clients.map(lambda body: ask(port, "/predict", body), bodies))
    for (status, reply), row in zip(replies, cf.predict(folder / "m.tflite", bodies), strict=True):
        del row["index"]
        assert (status, reply.keys()) == (400, {"error"}) if "error" in row else reply == row
    figures = ask(port, "/metrics")[1]
    assert 'cnnfam_requests_total{route="predict",status="400"}' in figures
    assert "cnnfam_model_version 1.0" in figures


def test_tf_servings_calls_give_what_the_saved_model_does(port, folder):
    loaded = tf.saved_model.load(str(folder / "saved"))
    images, files = pixels(2, 16, 16, 3), [photo(1), photo(2, (9, 40))]
    expected = loaded.signatures["serving_default"](images=images)["probabilities"]
    for request, key in (
        ({"instances": images.tolist()}, "predictions"),
        ({"instances": [{"images": each} for each in images.tolist()]}, "predictions"),
        ({"inputs": {"images": images.tolist()}}, "outputs"),
    ):
        np.testing.assert_allclose(ask(port, V1, request)[1][key], expected, atol=1e-5)

    expected = loaded.signatures["classify_bytes"](image_bytes=files)
    request = {"signature_name": "classify_bytes", "instances": [*map(b64, files)]}
    rows = ask(port, "/v1/models/model/versions/1:predict", request)[1]["predictions"]
    assert [row["labels"][0] for row in rows] == ["grün", "blue"]
    np.testing.assert_allclose([row["scores"] for row in rows], expected["scores"], atol=1e-5)

    assert ask(port, "/v1/models/model")[1]["model_version_status"][0]["state"] == "AVAILABLE"
    described = ask(port, "/v1/models/model/metadata")[1]["metadata"]["signature_def"]
    assert {name: set(each["outputs"]) for name, each in described["signature_def"].items()} == {
        name: set(each.structured_outputs) for name, each in loaded.signatures.items()
    }


def test_a_bad_request_is_refused_by_name(port, tmp_path):
    (tmp_path / "a.png").write_bytes(photo(0))
    huge = io.BytesIO()
    Image.new("1", (9000, 9000)).save(huge, "PNG")

    def of_files(*instances):
        return {"signature_name": "classify_bytes", "instances": instances}

    for path, body, status, words in (
        ("/predict", b"", 400, "empty"),
        ("/predict", bytes(tmp_path / "a.png"), 400, "not a known image"),
        ("/predict", huge.getvalue(), 413, "64 megapixels"),
        ("/predict", photo(0, (1, 70_000)), 413, "65,535 a side"),
        (V1, b"[" * 100_000, 400, "not JSON"),
        (V1, {}, 400, "instances"),
        (V1, {"instances": []}, 400, "one or more"),
        (V1, {"instances": [[[[0] * 3]]]}, 400, "(16, 16, 3)"),
        (V1, {"instances": [[[[None] * 3]]]}, 400, "numbers"),
        (V1, {"instances": [b64(photo(0))]}, 400, "signature_name"),
        (V1, {"instances": [1], "signature_name": [1]}, 400, "classify_bytes"),
        (V1, of_files(str(tmp_path / "a.png")), 400, "b64"),
        (V1, of_files(b64(photo(0)), b64(b"text")), 400, "Cannot read"),
        (V1, of_files(*[b64(photo(0))] * 65), 413, "64 images"),
        ("/v1/models/other:predict", {}, 404, "only model"),
        ("/v1/models/model/versions/2", None, 404, "only version"),
        ("/nowhere", None, 404, "Not Found"),
    ):
        found, reply = ask(port, path, body)
        assert (found, words in reply["error"]) == (status, True), reply
    assert ask(port, "/predict", b"", {"Content-Length": "40000000"})[0] == 413


def test_a_full_queue_refuses_at_once_and_recovers(port):
    with contextlib.ExitStack() as stalled:
        for _ in range(limits.MOST_REQUESTS):
            line = stalled.enter_context(socket.create_connection(("127.0.0.1", port)))
            line.sendall(b"POST /predict HTTP/1.1\r\nHost: a\r\nContent-Length: 9\r\n\r\n")
        wait_until(lambda: ask(port, "/predict", photo(0))[0] == 503)
        assert ask(port, "/health")[0] == 200
    wait_until(lambda: ask(port, "/predict", photo(0))[0] == 200)


def test_a_new_version_is_taken_up_and_a_broken_one_is_not(folder, tmp_path):
    def best():
        status, row = ask(port, "/predict", photo(2))
        assert status == 200
        return row["labels"][0]

    for number in "123":
        (tmp_path / f"draft{number}").mkdir()
    shutil.copy(folder / "m.tflite", tmp_path / "draft1")
    shutil.copy(folder / "next.tflite", tmp_path / "draft2")
    (tmp_path / "draft3/m.tflite").write_bytes(b"half of a file")
    (tmp_path / "draft1").rename(tmp_path / "1")
    with serving(tmp_path) as port:
        assert best() == "blue"
        (tmp_path / "draft2").rename(tmp_path / "0002")
        wait_until(lambda: best() == "z")
        (tmp_path / "draft3").rename(tmp_path / "3")
        time.sleep(2.5)
        assert (best(), ask(port, "/health")[1]["version"]) == ("z", 2)


def test_what_comes_while_a_batch_runs_is_the_next_batch():
    sizes, may_end = [], threading.Event()

    def run(images):
        sizes.append(len(images))
        may_end.wait(10)
        return {"twice": 2 * images}, {}

    batcher = Batcher(run, most=4)
    with ThreadPoolExecutor(7) as clients:
        first = clients.submit(batcher, np.array([0]))
        wait_until(lambda: sizes)
        later = [clients.submit(batcher, np.array([n])) for n in range(1, 7)]
        wait_until(lambda: len(batcher._waiting) == 6)
        may_end.set()
    assert [each.result()[0]["twice"][0] for each in (first, *later)] == [*range(0, 14, 2)]
    assert sizes == [1, 4, 2]


def test_a_port_in_use_is_one_line(port, folder, capsys):
    assert main(["serve", str(folder / "m.tflite"), "--port", str(port)]) == 2
    assert "Cannot listen on 127.0.0.1" in capsys.readouterr().err


def test_the_page_gets_the_answer_in_words_and_drawn(port):
    assert "textContent" in ask(port, "/")[1]
    reply = ask(port, "/draw", photo(1))[1]
    assert reply["line"].startswith("grün 9")
    assert ask(port, "/draw", photo(1, (1, 60_000)))[1]["line"] == reply["line"]
    assert Image.open(io.BytesIO(base64.b64decode(reply["picture"]))).getpixel((9, 9))[1] > 140


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("chromedriver"), reason="needs Chromium and its driver")
def test_the_page_in_a_browser(port, tmp_path):
    webdriver = pytest.importorskip("selenium.webdriver")
    options = webdriver.ChromeOptions()
    options.binary_location = shutil.which("chromium")
    flags = "headless disable-gpu no-first-run disable-background-networking disable-sync"
    for flag in (*flags.split(), "disable-component-update", "disable-quic"):
        options.add_argument(f"--{flag}")
    if hasattr(os, "geteuid") and os.geteuid() == 0:
        options.add_argument("--no-sandbox")
    (tmp_path / "a.png").write_bytes(photo(0))
    drop = """
        const transfer = new DataTransfer();
        transfer.items.add(new File(["text"], "a.jpg"));
        document.body.dispatchEvent(new DragEvent("drop", {dataTransfer: transfer, bubbles: true}));
    """
    with webdriver.Chrome(
        options, webdriver.ChromeService(shutil.which("chromedriver"))
    ) as browser:
        browser.get(f"http://127.0.0.1:{port}")
        answer, picture = (browser.find_element("id", name) for name in ("answer", "picture"))
        browser.find_element("tag name", "input").send_keys(str(tmp_path / "a.png"))
        wait_until(lambda: answer.text.startswith(NAMES[0]))
        wait_until(lambda: picture.get_property("naturalWidth") >= 320)
        assert browser.title == "cnnfam serve"
        browser.execute_script(drop)
        wait_until(lambda: "Cannot read the image" in answer.text)
        assert not picture.is_displayed()
