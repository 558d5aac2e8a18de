"""Large images in tiles."""

import json

import pytest
from PIL import Image

SIDE = 4


@pytest.fixture(scope="module")
def sheets(frcnn, shapes, tmp_path_factory):
    """The generated images, pasted into sheets of 4 x 4 cells of 192 pixels."""
    folder = tmp_path_factory.mktemp("sheets")
    frcnn("check", shapes, "--to-coco", folder / "coco")
    (folder / "data").mkdir()
    for split in ("train", "val"):
        coco = json.loads((folder / f"coco/{split}.json").read_text())
        images, boxes = [], []
        for first in range(0, len(coco["images"]), SIDE * SIDE):
            sheet, name = Image.new("RGB", (192 * SIDE, 192 * SIDE), (30, 30, 30)), f"{split}{first}.png"
            images.append({"id": first, "file_name": name, "width": sheet.width, "height": sheet.height})
            for place, image in enumerate(coco["images"][first : first + SIDE * SIDE]):
                scale = min(
                    128 / min(image["width"], image["height"]), 192 / max(image["width"], image["height"])
                )
                left, top = place % SIDE * 192, place // SIDE * 192
                size = round(image["width"] * scale), round(image["height"] * scale)
                sheet.paste(Image.open(image["file_name"]).resize(size, Image.BILINEAR), (left, top))
                for box in (box for box in coco["annotations"] if box["image_id"] == image["id"]):
                    x, y, width, height = (value * scale for value in box["bbox"])
                    boxes.append(box | {"image_id": first, "bbox": [left + x, top + y, width, height]})
            sheet.save(folder / "data" / name)
        (folder / f"data/{split}.json").write_text(
            json.dumps(coco | {"images": images, "annotations": boxes})
        )
    return folder / "data"


def test_tiles_find_what_the_whole_image_hides(frcnn, trained_run, sheets):
    call = ["eval", trained_run / "best.safetensors", "--data", sheets]
    whole, tiled = frcnn.json(*call), frcnn.json(*call, "input.tile=128", "test.max_detections=10")
    assert whole["AP50"] < 0.3 and tiled["AP50"] > 0.7
    assert (
        tiled["max_detections"] == 10 * (8 * 8 + 1)
        and tiled["errors"]["duplicate"] <= 0.05 * tiled["objects"]
    )


def test_check_suggests_tiles_until_they_are_set(frcnn, sheets):
    tile = frcnn.json("check", sheets, "--config", "tiny")["suggested_tile"]
    assert 128 <= tile <= 256 and f"input.tile={tile}" in frcnn("check", sheets, "--config", "tiny").stdout
    assert frcnn.json("check", sheets, f"input.tile={tile}", "--config", "tiny")["suggested_tile"] is None


def test_a_model_learns_from_tiles_and_keeps_them(frcnn, sheets, tmp_path):
    best = frcnn.json(
        "train",
        "tiny",
        "input.tile=128",
        "train.validate_every=600",
        "--data",
        sheets,
        "--out",
        tmp_path / "run",
    )["best"]
    assert best["AP50"] > 0.6
    (row,) = frcnn.json("predict", best["model"], sheets / "val0.png")
    assert len(row["detections"]) > 20
    assert "one tile" in frcnn("export", best["model"], "--out", tmp_path / "model.onnx").stderr
