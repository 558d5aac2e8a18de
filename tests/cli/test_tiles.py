"""Large images in tiles."""

import itertools
import json
import signal
import subprocess
import sys
import time

import numpy as np
import pytest
from detections import assert_same, open_onnx, run_onnx
from mosaics import NAMES, iou, paint, scatter, shared_area, single
from onnxruntime.capi.onnxruntime_pybind11_state import Fail
from PIL import Image

SIDE = 4
TILE = 128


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
        tiled["max_detections"] == 10 * (8 * 8 + 4 * 4 + 2 * 2 + 1)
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


@pytest.fixture(scope="module")
def model(trained_run):
    return trained_run / "best.safetensors"


def test_objects_of_any_size_are_found_once_wherever_they_lie(frcnn, shapes, tmp_path):
    # After its usual 600 steps, `tiny` often takes parts of the largest objects for objects of their own.
    call = [
        "train",
        "tiny",
        "train.steps=1200",
        "train.validate_every=1200",
        "--data",
        shapes,
        "--device",
        "cpu",
    ]
    models = [
        frcnn.json(*call, f"train.seed={seed}", "--out", tmp_path / f"run{seed}")["best"]["model"]
        for seed in (0, 1)
    ]
    random, scenes, singles = np.random.default_rng(0), {}, {}
    for size, count in [((1500, 1100), 110)] * 2 + [((640, 480), 25)] * 4 + [((2000, 300), 30)]:
        figures = scenes[path := tmp_path / f"mosaic{len(scenes)}.bmp"] = scatter(random, size, TILE, count)
        paint(random, size, figures).save(path)
        for number, figure in enumerate(figures):
            image, singles[alone := tmp_path / f"{path.stem}_{number}.bmp"] = single(random, figure, TILE)
            image.save(alone)

    def predict(model, paths, *keys):
        return {row["image"]: row["detections"] for row in frcnn.json("predict", model, *paths, *keys)}

    def shows(detections, name, box):
        return any(each["label"] == name and iou(each["box"], box) > 0.5 for each in detections)

    results = [(predict(each, singles), predict(each, scenes, f"input.tile={TILE}")) for each in models]
    widths, kept, extra = [], 0, 0
    for (singly, tiled), (path, figures) in itertools.product(results, scenes.items()):
        found = tiled[str(path)]
        for number, (name, box, _) in enumerate(figures):
            alone, is_found = tmp_path / f"{path.stem}_{number}.bmp", shows(found, name, box)
            if shows(singly[str(alone)], name, singles[alone]):
                widths.append((box[2] - box[0]) / TILE)
                kept += is_found
            # Its parts count too, under whatever name.
            extra += max(
                sum(2 * shared_area(d["box"], box) > shared_area(d["box"], d["box"]) for d in found) - 1, 0
            )
    print(f"{kept} of {len(widths)} are found, with {extra} further boxes")
    assert np.histogram(widths, [0.1, 0.25, 0.5, 1, 2.01])[0].min() > 30 * len(models)
    assert kept >= 0.97 * len(widths) and extra < 0.03 * len(widths)


@pytest.mark.parametrize("keys", [[], ["test.nms_across_classes=true", "input.tile_overlap=0.4"]])
def test_the_onnx_example_gives_the_boxes_of_predict(frcnn, root, model, tmp_path, keys):
    random, keys = np.random.default_rng(1), [f"input.tile={TILE}", *keys]
    frcnn("export", model, *keys, "--out", tmp_path / "m.onnx")
    for size in [(643, 517), (701, 99)]:
        paint(random, size, scatter(random, size, TILE, 25)).save(tmp_path / "mosaic.png")
        example = [sys.executable, root / "examples/python/detect_onnx.py", "m.onnx", "mosaic.png"]
        lines = map(str.split, subprocess.check_output(example, cwd=tmp_path, text=True).splitlines())
        found = [[*map(float, box), float(score), NAMES.index(name)] for score, *box, name in lines]
        (row,) = frcnn.json("predict", model, tmp_path / "mosaic.png", *keys, "--device", "cpu")
        expected = [[*each["box"], each["score"], NAMES.index(each["label"])] for each in row["detections"]]
        assert len(expected) >= 10
        assert_same(np.array(found), np.array(expected))


def test_the_graph_takes_no_image_larger_than_a_tile(frcnn, model, tmp_path):
    call = ["export", model, f"input.tile={TILE}", "--out", tmp_path / "m.onnx"]
    frcnn.refuses(*call, "--size", "128x129", naming=["--size 128x128", "input.tile=0"])
    frcnn(*call)
    session = open_onnx(tmp_path / "m.onnx")
    assert len(run_onnx(session, np.zeros((TILE, 40, 3), np.uint8))) == 0
    for size in [(TILE + 1, TILE), (20, 700)]:
        with pytest.raises(Fail, match="must_fit_a_tile_of_128_pixels"):
            run_onnx(session, np.zeros((*size, 3), np.uint8))


def test_ctrl_c_stops_within_an_image_and_gives_no_row_for_it(frcnn, model, tmp_path):
    Image.new("L", (32, 32)).save(tmp_path / "a.png")
    Image.new("L", (4000, 4000)).save(tmp_path / "b.png")  # some 35,000 tiles, which take minutes
    command = [frcnn.path, "predict", model, "a.png", "b.png", "a.png", "input.tile=32", "--jsonl"]
    with subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE, text=True) as process:
        try:
            assert json.loads(process.stdout.readline())["image"] == "a.png"
            time.sleep(1)
            process.send_signal(signal.SIGINT)
            assert process.wait(15) == 130 and process.stdout.read() == ""
        finally:
            process.kill()
