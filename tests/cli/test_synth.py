"""`frcnn synth`."""

import json

import numpy as np
import pytest
from PIL import Image

SPLITS = ["train", "val", "test"]


def annotations(folder, split):
    return json.loads((folder / "annotations" / f"instances_{split}.json").read_text())


def files(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize(("images", "sizes"), [(3, [1, 1, 1]), (20, [14, 3, 3])])
def test_fills_every_split(frcnn, tmp_path, images, sizes):
    frcnn("synth", tmp_path, "--images", images)
    assert [len(annotations(tmp_path, split)["images"]) for split in SPLITS] == sizes
    assert [len(list((tmp_path / "images" / split).iterdir())) for split in SPLITS] == sizes


def test_the_seed_alone_chooses_the_files(frcnn, tmp_path):
    for name, seed in [("a", 1), ("b", 1), ("c", 2)]:
        frcnn("synth", tmp_path / name, "--images", 10, "--seed", seed)
    assert files(tmp_path / "a") == files(tmp_path / "b")
    assert not set(files(tmp_path / "a").values()) & set(files(tmp_path / "c").values())


def test_boxes_fit_the_shapes_that_are_drawn(shapes):
    coco = annotations(shapes, "train")
    filled_share = {"rectangle": 1, "ring": 0.59, "triangle": 0.5}
    names = {category["id"]: category["name"] for category in coco["categories"]}
    for image in coco["images"]:
        bright = np.asarray(Image.open(shapes / "images" / "train" / image["file_name"])).max(axis=2) > 150
        assert bright.shape == (image["height"], image["width"])
        outside = bright.copy()
        objects = [entry for entry in coco["annotations"] if entry["image_id"] == image["id"]]
        assert 1 <= len(objects) <= 4
        for entry in objects:
            x, y, width, height = entry["bbox"]
            expected = filled_share[names[entry["category_id"]]]
            assert bright[y : y + height, x : x + width].mean() == pytest.approx(expected, abs=0.08)
            outside[y : y + height, x : x + width] = False
        assert outside.mean() < 0.001
    assert {entry["category_id"] for entry in coco["annotations"]} == set(names)
    assert {image["width"] > image["height"] for image in coco["images"]} == {True, False}


def test_refuses_a_folder_in_use_and_too_few_images(frcnn, tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    before = files(tmp_path)
    frcnn.refuses("synth", tmp_path, naming=[tmp_path, "empty"])
    frcnn.refuses("synth", tmp_path / "notes.txt", naming=["notes.txt"])
    frcnn.refuses("synth", tmp_path / "new", "--images", 2, naming=["2 images", "3"])
    assert files(tmp_path) == before
