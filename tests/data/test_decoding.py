"""Files decode to what a viewer shows, by every route."""

import io
import itertools
import struct
import zlib

import numpy as np
import pytest
import tensorflow as tf
from PIL import Image, ImageOps
from support import SHARED_DATA, pixels

from keras_cnnfam.data import decoding, headers, inspection, pillow_decoding
from keras_cnnfam.data.inspection import inspect_file
from keras_cnnfam.data.read_ahead import Unreadable

read_orientation = tf.function(headers.read_orientation, autograph=False)
decode_file = tf.function(decoding.decode_file, autograph=False)
decode_request = tf.function(decoding.decode_request, autograph=False)


def decode(path, least_side=pillow_decoding.FULL_SIZE):
    orientation = tf.constant(inspect_file(path).orientation)
    return decode_file(tf.constant(str(path)), orientation, least_side).numpy()


def encoded(image, format, **options):
    image.save(contents := io.BytesIO(), format, **options)
    return contents.getvalue()


def as_shown(source):
    with Image.open(source) as stored:
        image = ImageOps.exif_transpose(stored)
    if image.mode.startswith("I;16"):
        deep = np.asarray(image)
        bits = next(bits for bits in (8, 10, 12, 14, 16) if deep.max() < 2**bits)
        image = Image.fromarray((deep * (255 / (2**bits - 1))).round().astype("uint8"))
    white = Image.new("RGBA", image.size, "white")
    return np.asarray(Image.alpha_composite(white, image.convert("RGBA")))[..., :3]


@pytest.mark.parametrize("format", ["JPEG", "PNG", "WEBP", "TIFF"])
def test_every_orientation_in_files_and_requests(format, tmp_path, rng):
    image = Image.fromarray(pixels(16, 24, 3).astype("uint8"))
    for orientation in range(10):
        tags = Image.Exif()
        tags.endian = rng.choice(["<", ">"])
        tags.update({274: orientation, 271: "x" * rng.integers(40), 305: "Exif"})
        path = tmp_path / "image.jpg"
        path.write_bytes(encoded(image, format, exif=tags.tobytes(), comment=b"Exif\0\0MM"))
        np.testing.assert_array_equal(decode(path), as_shown(path))
        if format != "TIFF":
            found = decode_request(tf.constant(path.read_bytes()), 512)
            np.testing.assert_array_equal(found, as_shown(path))


def test_a_thumbnails_orientation_is_not_the_images():
    image, tags = Image.new("RGB", (4, 4)), Image.Exif()
    tags[274] = 6
    thumbnail = encoded(image, "JPEG", exif=tags)
    assert read_orientation(tf.constant(thumbnail)) == 6
    assert read_orientation(tf.constant(encoded(image, "JPEG", comment=thumbnail))) == 1


def test_mangled_headers_always_give_an_orientation(rng):
    image, tags = Image.new("RGB", (4, 4)), Image.Exif()
    tags[274] = 6
    for format in ("JPEG", "PNG", "WEBP"):
        whole = np.frombuffer(encoded(image, format, exif=tags), "uint8")
        for _ in range(100):
            mangled = whole[: rng.integers(4, len(whole) + 1)].copy()
            mangled[rng.integers(min(90, len(mangled)), size=3)] = rng.choice([0, 1, 128, 255], 3)
            assert 1 <= read_orientation(tf.constant(mangled.tobytes())) <= 8


def test_deep_and_transparent_images(tmp_path):
    for name, image, expected in (
        ("1.png", Image.fromarray(np.full((2, 2), 100 * 257, "uint16")), 100),
        ("2.tif", Image.fromarray(np.full((2, 2), 100 * 257, "uint16")), 100),
        ("3.pgm", Image.fromarray(np.full((2, 2), 100 * 257, "uint16")), 100),
        ("4.png", Image.new("LA", (2, 2), (0, 51)), 204),
        ("black.png", Image.new("1", (2, 2), 0), 0),
        ("5.webp", Image.new("RGBA", (2, 2), (0, 0, 0, 51)), 204),
    ):
        image.save(tmp_path / name, lossless=True)
        np.testing.assert_array_equal(decode(tmp_path / name), expected)
        if name.endswith((".png", ".webp")):
            found = decode_request(tf.constant((tmp_path / name).read_bytes()), 512)
            np.testing.assert_array_equal(found, np.full((2, 2, 3), expected))
    Image.new("F", (2, 2), 0.5).save(tmp_path / "float.tif")
    with pytest.raises(Unreadable, match="no fixed range"):
        inspect_file(tmp_path / "float.tif")


def test_ordinary_jpegs_take_the_fast_path_and_large_ones_decode_smaller(tmp_path):
    Image.new("RGB", (900, 410)).save(tmp_path / "a.jpg")
    assert inspect_file(tmp_path / "a.jpg").orientation != decoding.BY_PILLOW
    assert [decode(tmp_path / "a.jpg", side).shape[0] for side in (206, 100)] == [410, 103]


def test_a_200_megapixel_photo_is_read(tmp_path):
    limit = Image.MAX_IMAGE_PIXELS
    Image.new("L", (16320, 12240), 77).save(tmp_path / "a.jpg")
    found = decode(tmp_path / "a.jpg", 512)
    assert (found.shape, found.max()) == ((1530, 2040, 3), 77)
    assert limit == Image.MAX_IMAGE_PIXELS


@pytest.mark.parametrize("format", ["PNG", "JPEG"])
def test_past_the_limit_the_header_alone_refuses(format, tmp_path):
    contents = bytearray(encoded(Image.new("L", (1, 1)), format))
    if format == "PNG":
        contents[16:24] = struct.pack(">II", 20000, 20000)
        contents[29:33] = struct.pack(">I", zlib.crc32(contents[12:29]))
    else:
        at = contents.index(b"\xff\xc0") + 5
        contents[at : at + 4] = struct.pack(">HH", 20000, 20000)
    (tmp_path / "a").write_bytes(contents)
    with pytest.raises(Unreadable, match="20000x20000 is past the limit of 268 megapixels"):
        inspect_file(tmp_path / "a")
    with pytest.raises(tf.errors.InvalidArgumentError, match="268 megapixels"):
        decode_request(tf.constant(bytes(contents)), 512)


@pytest.mark.skipif(not SHARED_DATA.exists(), reason="needs the sample image formats")
def test_files_from_real_cameras_and_editors():
    files = sorted((SHARED_DATA / "image_formats").rglob("*.*"))
    assert len(files) > 100
    for file in files:
        found = decode(file)
        predicted = np.asarray(pillow_decoding.decode(file, pillow_decoding.FULL_SIZE), int)
        np.testing.assert_allclose(predicted, found, atol=1, err_msg=str(file))
        if file.name in ("tbbn0g04.png", "tbbn2c16.png", "tbgn2c16.png", "tbwn0g16.png"):
            # Pillow misses a transparent colour at these depths. It fills their corners.
            assert (found[0, 0] == 255).all(), file
        else:
            np.testing.assert_allclose(found, as_shown(file).astype(int), atol=1, err_msg=str(file))


def test_the_short_way_to_check_a_plain_file_finds_the_same(tmp_path, rng, monkeypatch):
    for number, side in enumerate((9, 191, 192, 400, 801)):
        image = Image.fromarray(rng.integers(0, 256, (side, side + 30, 3), "uint8"))
        for mode, suffix in itertools.product(("RGB", "L"), ("jpg", "png")):
            image.convert(mode).save(tmp_path / f"{number}{mode}.{suffix}")
    files = sorted(tmp_path.iterdir())
    assert all(map(inspection._read_if_plain, files))
    short = [*map(inspect_file, files)]
    monkeypatch.setattr(inspection, "_read_if_plain", lambda path: None)
    np.testing.assert_equal(short, [*map(inspect_file, files)])
