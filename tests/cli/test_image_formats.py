"""Each kind of lossless file gives the pixels that Pillow or OpenCV reads from it."""

import struct

import cv2
import frcnn
import numpy as np
import pytest
from PIL import Image

HEIGHT, WIDTH = 13, 21
RANDOM = np.random.default_rng(0)
PHOTO = Image.fromarray(RANDOM.integers(0, 256, (HEIGHT, WIDTH, 4), np.uint8))
SAVED = {
    "png": ["1", "L", "LA", "P", "RGB", "RGBA"],
    "bmp": ["1", "L", "P", "RGB", "RGBA"],
    "tif": ["1", "L", "P", "RGB", "RGBA", "CMYK"],
    "ppm": ["L", "RGB"],
    "webp": ["RGB", "RGBA"],
}


def bmp(bits, compression, pixels, masks=(), height=HEIGHT):
    table = RANDOM.bytes(4 << bits) if bits <= 8 else struct.pack(f"<{len(masks)}I", *masks)
    start = 54 + len(table)
    header = struct.pack(
        "<IIIIiiHHII16x", start + len(pixels), 0, start, 40, WIDTH, height, 1, bits, compression, 0
    )
    return b"BM" + header + table + pixels


def rows(bits):
    return RANDOM.bytes((WIDTH * bits + 31) // 32 * 4 * HEIGHT)


def runs(bits):
    """In each row a run of 13, then 8 pixels as they are."""
    lines = [b"\x0d" + RANDOM.bytes(1) + b"\0\x08" + RANDOM.bytes(bits) + b"\0\0" for _ in range(HEIGHT)]
    return b"".join(lines) + b"\0\1"


def tiff_of_12_bits():
    fields = {
        256: WIDTH,
        257: HEIGHT,
        258: 12,
        259: 1,
        262: 1,
        273: 122,
        277: 1,
        278: HEIGHT,
        279: 32 * HEIGHT,
    }
    entries = b"".join(struct.pack("<HHII", tag, 4, 1, value) for tag, value in fields.items())
    return b"II*\0\x08\0\0\0\x09\0" + entries + bytes(4) + RANDOM.bytes(32 * HEIGHT)


WRITTEN = {
    "4.bmp": bmp(4, 0, rows(4)),
    "555.bmp": bmp(16, 0, rows(16)),
    "565.bmp": bmp(16, 3, rows(16), (0xF800, 0x7E0, 0x1F)),
    "masks.bmp": bmp(32, 3, rows(32), (0xFF0000, 0xFF00, 0xFF)),
    "down.bmp": bmp(24, 0, rows(24), height=-HEIGHT),
    "runs8.bmp": bmp(8, 1, runs(8)),
    "runs4.bmp": bmp(4, 2, runs(4)),
    "12.tif": tiff_of_12_bits(),
}


@pytest.fixture
def pixels_of(trained_run):
    """A drawing without detections is the decoded image."""
    model = frcnn.Model(trained_run / "best.safetensors", "cpu", min_score=1)
    return lambda path: model.predict(path).draw()


@pytest.mark.parametrize("extension", SAVED)
def test_what_pillow_saves(pixels_of, tmp_path, extension):
    for mode in SAVED[extension]:
        path = tmp_path / f"{mode}.{extension}"
        PHOTO.convert("RGB" if mode == "P" else "RGBA").convert(mode).save(path, lossless=True, exact=True)
        assert np.array_equal(pixels_of(path), Image.open(path).convert("RGB")), mode


@pytest.mark.parametrize("name", WRITTEN)
def test_what_older_programs_and_cameras_save(pixels_of, tmp_path, name):
    (tmp_path / name).write_bytes(WRITTEN[name])
    expected = cv2.imread(str(tmp_path / name), cv2.IMREAD_COLOR | cv2.IMREAD_ANYDEPTH)[:, :, ::-1]
    assert np.array_equal(pixels_of(tmp_path / name), np.round(expected / np.iinfo(expected.dtype).max * 255))
