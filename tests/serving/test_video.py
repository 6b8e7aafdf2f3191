"""Videos, animations and stacks, frame by frame."""

import csv
import json

import av
import numpy as np
import pytest
from PIL import Image
from support import colour_model

import keras_cnnfam as cf
from keras_cnnfam.cli.main import main
from keras_cnnfam.data import frames

NAMES = ("red", "green", "blue")


def picture(number):
    pixels = np.zeros((48, 64, 3), "uint8")
    pixels[..., number % 3] = 200
    pixels[:8, :8] = 255  # which shows the way up
    return Image.fromarray(pixels)


def write_video(path, count, rotation=0):
    with av.open(str(path), "w") as container:
        stream = container.add_stream("libvpx" if path.suffix == ".webm" else "libx264", 10)
        stream.codec_context.width, stream.codec_context.height = 64, 48
        stream.set_display_rotation(rotation)
        for number in range(count):
            container.mux(stream.encode(av.VideoFrame.from_image(picture(number))))
        container.mux(stream.encode(None))
    return path


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    file = tmp_path_factory.mktemp("model") / "m.tflite"
    cf.export(colour_model(NAMES), file, "litert")
    return file


@pytest.mark.parametrize(
    "suffix", [".mp4", ".MOV", ".mkv", ".webm", ".ts", ".gif", ".webp", ".tif"]
)
def test_one_frame_in_so_many_is_answered_with_its_time(suffix, model, tmp_path):
    file = tmp_path / f"a{suffix}"
    if frames.is_video(file):
        write_video(file, 9)
    else:
        first, *rest = map(picture, range(9))
        first.save(file, save_all=True, append_images=rest, duration=100)
    rows = list(cf.predict(model, file, every=4))
    assert [(x["frame"], x["labels"][0]) for x in rows] == [(0, "red"), (4, "green"), (8, "blue")]
    assert [x.get("time") for x in rows] == ([None] * 3 if suffix == ".tif" else [0, 0.4, 0.8])


def test_a_long_video_is_decoded_only_as_far_as_it_is_asked_for(model, tmp_path, monkeypatch):
    made = []
    monkeypatch.setattr(frames.Frame, "__init__", lambda *x: made.append(1))
    rows = cf.predict(model, write_video(tmp_path / "a.mp4", 200))
    assert next(rows)["frame"] == 0
    assert 0 < len(made) < 40


def test_a_phones_video_is_turned_upright(tmp_path):
    (frame,) = frames.with_frames([write_video(tmp_path / "a.mp4", 1, rotation=-90)])
    upright = np.asarray(frame.picture())
    assert upright.shape == (64, 48, 3)
    assert upright[3, -3].min() > 200


def test_a_damaged_video_or_a_playlist_is_an_error_of_its_own(model, tmp_path):
    good = write_video(tmp_path / "good.ts", 2)
    (tmp_path / "cut.mp4").write_bytes(write_video(tmp_path / "a.mp4", 9).read_bytes()[:300])
    (tmp_path / "list.mp4").write_text("ffconcat version 1.0\nfile good.ts\n")
    files = [tmp_path / "cut.mp4", tmp_path / "list.mp4", tmp_path / "none.mp4", good]
    assert ["error" in row for row in cf.predict(model, files)] == [True] * 3 + [False] * 2


def test_a_video_of_an_unknown_codec_says_so(model, tmp_path):
    file = write_video(tmp_path / "a.mp4", 2)
    file.write_bytes(file.read_bytes().replace(b"avc1", b"zzzz").replace(b"avcC", b"zzzC"))
    (row,) = cf.predict(model, [file])
    assert "its codec is unknown" in row["error"]


def test_a_folders_videos_are_read_only_if_it_has_no_photos(model, tmp_path):
    write_video(tmp_path / "a.mov", 2)
    assert len(list(cf.predict(model, tmp_path))) == 2
    picture(0).save(tmp_path / "a.jpg")
    with pytest.warns(UserWarning, match="Passing over 1 video"):
        assert len(list(cf.predict(model, tmp_path))) == 1


def test_the_command_draws_a_video_and_replaces_only_its_own(model, tmp_path, capsys):
    video, drawn = write_video(tmp_path / "a.mp4", 9), tmp_path / "drawn/a_answer.mp4"
    words = ["predict", model, video, "--every", 2, "--draw", drawn.parent, "--json"]
    for _ in range(2):
        assert main([*map(str, words), "--csv", str(tmp_path / "a.csv")]) == 0
    assert json.loads(capsys.readouterr().out.splitlines()[-1])["time"] == 0.8
    with (tmp_path / "a.csv").open(encoding="utf-8-sig") as file:
        assert [row["time"] for row in csv.DictReader(file)] == ["0.0", "0.2", "0.4", "0.6", "0.8"]
    again = [(x["time"], x["labels"][0]) for x in cf.predict(model, drawn)]
    assert again == [(0, "red"), (0.2, "blue"), (0.4, "green"), (0.6, "red"), (0.8, "blue")]

    mine = write_video(drawn, 1).read_bytes()
    assert main([*map(str, words)]) == 2
    assert drawn.read_bytes() == mine
