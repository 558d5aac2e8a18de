"""Masks from `predict`, in its files, in Python and in ONNX."""

import csv
import json
import shutil
import subprocess
import sys

import frcnn as package
import numpy as np
import openvino
import pytest
from dataset_files import Checked
from detections import open_onnx
from mask_files import decode, mask_iou, masks_by_name
from mosaics import paint, scatter
from PIL import Image


@pytest.fixture(scope="module")
def model(mask_run):
    return mask_run / "best.safetensors"


@pytest.fixture(scope="module")
def photos(shapes):
    return sorted(shapes.glob("images/val/*.jpg"))[:6]


def masks_of(row):
    return [decode(found["mask"]) for found in row["detections"]]


def in_image(mask, size):
    pixels = np.zeros(size, bool)
    pixels[mask.top :, mask.left :][: mask.pixels.shape[0], : mask.pixels.shape[1]] = mask.pixels
    return pixels


def assert_same_masks(found, expected):
    """A pixel whose probability is a half may round either way."""
    assert len(found) == len(expected)
    for mask in expected:
        assert min((mask != other).sum() for other in found) <= 1 + mask.sum() / 1000


def test_rows_and_the_table_hold_the_same_masks(frcnn, model, photos, tmp_path):
    rows = frcnn.json("predict", model, *photos, "--csv", tmp_path / "found.csv")
    detections = [found for row in rows for found in row["detections"]]
    with (tmp_path / "found.csv").open() as file:
        table = list(csv.DictReader(file))
    assert len(detections) >= 6
    for found, line in zip(detections, table, strict=True):
        mask = decode(found["mask"])
        assert mask.shape == Image.open(line["image"]).size[::-1]
        assert mask.sum() == found["area"] == int(line["area"]) > 100
        runs = {
            "size": [int(line["mask_height"]), int(line["mask_width"])],
            "counts": [*map(int, line["mask"].split())],
        }
        assert np.array_equal(decode(runs), mask)
    assert f"{detections[0]['area']} px" in frcnn("predict", model, photos[0]).stdout


def test_a_mask_does_not_depend_on_the_threshold(frcnn, model, photos):
    few, many = (frcnn.json("predict", model, *photos, "--min-score", least) for least in (0.6, 0.05))
    for row, more in zip(few, many, strict=True):
        assert_same_masks(masks_of(row), masks_of(more)[: len(row["detections"])])


@pytest.mark.parametrize("kind", ["coco", "yolo", "cvat", "voc"])
def test_labels_read_back_as_the_masks(frcnn, model, photos, tmp_path, kind):
    images = tmp_path / "images"
    images.mkdir()
    for photo in photos:
        shutil.copy(photo, images)
    call = ["predict", model, images, "--labels", tmp_path / "labels", "--format", kind]
    # The unreadable image leaves the job open, so the second call takes the masks from its journal.
    (images / "z.jpg").write_text("broken")
    frcnn(*call, status=2)
    (images / "z.jpg").unlink()
    rows = frcnn.json(*call)
    checked = Checked(frcnn, tmp_path / "labels")
    (coco,) = checked.coco.values()
    assert not checked.kinds and len(frcnn.json("predict", model, tmp_path / "labels")) == len(photos)
    for row, photo in zip(rows, photos, strict=True):
        taken = False
        for mask, read in zip(masks_of(row), masks_by_name(coco)[photo.name], strict=True):
            # In VOC's picture a pixel has one object.
            assert np.array_equal(read, mask & ~np.array(taken) if kind == "voc" else mask)
            taken = taken | mask


def test_python_gives_the_programs_masks_and_drawing(model, photos, tmp_path):
    Image.open(photos[0]).save(tmp_path / "a.png")
    # The package has a font of its own.
    command = [sys.executable, "-m", "frcnn", "predict", model, "a.png", "--draw", "drawn", "--json"]
    (row,) = json.loads(subprocess.check_output(command, cwd=tmp_path))
    detector = package.Model(model, "cpu")
    found, drawn = detector.predict(tmp_path / "a.png"), np.asarray(Image.open(tmp_path / "drawn/a.png"))
    assert np.array_equal(found.draw(), drawn)
    assert len(found) > 1 and np.array_equal(found[::-1].masks, masks_of(row)[::-1])
    assert found.masks.dtype == bool and np.array_equal(found.masks, masks_of(row))
    assert found.areas.tolist() == [each["area"] for each in row["detections"]]
    assert np.array_equal(found.draw(), drawn)
    assert np.array_equal(found[1].masks, found.masks[1:2]) and not len(found[found.scores > 1].masks)
    is_tinted = (drawn != np.asarray(Image.open(tmp_path / "a.png"))).any(2)
    assert is_tinted[found.masks[0]].mean() > 0.99

    found.masks[:] = False
    assert not np.array_equal(found.draw(), drawn)
    found.masks = found.masks[:0]
    with pytest.raises(package.InputError, match="0 masks"):
        found.draw()
    assert detector.predict(np.zeros((50, 60, 3), np.uint8)).masks.shape == (0, 50, 60)


def test_a_huge_image_gets_masks_of_its_own_size(frcnn, model, photos, tmp_path):
    photo = Image.open(photos[0])
    photo.resize((40 * photo.width, 40 * photo.height)).save(tmp_path / "huge.jpg")
    small, huge = (
        row["detections"][0] for row in frcnn.json("predict", model, photos[0], tmp_path / "huge.jpg")
    )
    assert huge["mask"]["size"] == [40 * photo.height, 40 * photo.width]
    assert mask_iou(decode(huge["mask"])[20::40, 20::40], decode(small["mask"])) > 0.85


@pytest.mark.parametrize("pasting", ["exact", "rounded"])
@pytest.mark.parametrize("size", [[], ["--size", "150x200", "--batch", "2"]])
def test_onnx_runtime_and_openvino_give_predicts_masks(
    frcnn, example, model, photos, tmp_path, size, pasting
):
    keys = [f"test.mask_pasting={pasting}", "--min-score", 0.2]
    images = [np.asarray(Image.open(photos[1]).resize((200, 150))), np.zeros((150, 200, 3), np.uint8)]
    Image.fromarray(images[0]).save(tmp_path / "a.png")
    (row,) = frcnn.json("predict", model, tmp_path / "a.png", *keys)
    frcnn("export", model, *keys, *size, "--out", tmp_path / "m.onnx")
    session = open_onnx(tmp_path / "m.onnx")
    compiled = openvino.Core().compile_model(tmp_path / "m.onnx", "CPU", {"INFERENCE_PRECISION_HINT": "f32"})
    assert row["detections"] and session.get_modelmeta().custom_metadata_map["mask_pasting"] == pasting
    for run in (lambda x: session.run(None, {"image": x}), lambda x: compiled({"image": x}).to_tuple()):
        outputs = (
            zip(*run(np.float32(images).transpose(0, 3, 1, 2)), strict=True) if size else map(run, images)
        )
        for (boxes, _, _, count, grids), expected in zip(outputs, [masks_of(row), []], strict=True):
            count = np.ravel(count)[0]
            assert grids.shape == (100, 16, 16) and not grids[count:].any()
            pairs = zip(grids[:count], boxes[:count].astype(float), strict=True)
            masks = [example.masks.paste_one(grid, box, 150, 200, pasting) for grid, box in pairs]
            assert_same_masks([in_image(mask, (150, 200)) for mask in masks], expected)


def test_tiles_give_whole_masks_and_the_example_gives_the_same(frcnn, example, model, tmp_path):
    random, size = np.random.default_rng(0), (643, 517)
    figures = scatter(random, size, 128, 25)
    image = paint(random, size, figures)
    image.save(tmp_path / "mosaic.png")
    (row,) = frcnn.json("predict", model, tmp_path / "mosaic.png", "input.tile=128", "--min-score", 0.3)
    masks = masks_of(row)
    truths = [(np.asarray(image) == colour).all(2) for _, box, colour in figures if box[2] - box[0] > 30]
    overlaps = [max(mask_iou(truth, mask) for mask in masks) for truth in truths]
    assert len(overlaps) >= 8 and np.median(overlaps) > 0.85

    frcnn("export", model, "input.tile=128", "--out", tmp_path / "m.onnx")
    rows, found = example.detect(open_onnx(tmp_path / "m.onnx"), np.asarray(image))
    assert_same_masks([in_image(mask, size[::-1]) for mask in found[: (rows[:, 4] >= 0.3).sum()]], masks)


def test_the_frames_of_a_video_have_masks(frcnn, model, photos, tmp_path):
    frames = [Image.open(photo).resize((160, 128)) for photo in photos[:2]]
    frames[0].save(tmp_path / "clip.gif", save_all=True, append_images=frames[1:], duration=100)
    call = ["predict", model, tmp_path / "clip.gif", "--jsonl", "--draw", tmp_path / "drawn"]
    rows = [json.loads(line) for line in frcnn(*call).stdout.splitlines()]
    assert [(row["frame"], masks_of(row)[0].shape) for row in rows] == [(0, (128, 160)), (1, (128, 160))]
    assert (tmp_path / "drawn/clip.mp4").exists()
