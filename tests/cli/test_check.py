"""What `frcnn check` reports, draws and writes."""

import json
import shutil

import numpy as np
import pytest
import torch
from dataset_files import CAT, FORMATS, Checked, Picture, coco_json, edit, put, put_image, write_dataset
from PIL import Image, ImageOps
from pycocotools.coco import COCO
from torchvision.ops import box_convert, box_iou


def cats(count, prefix="a"):
    return [Picture(f"{prefix}{index}.png", [CAT]) for index in range(count)]


def rotation(orientation):
    exif = Image.Exif()
    exif[274] = orientation
    return exif


def test_the_report_counts_and_measures(frcnn, tmp_path):
    boxes = [("cat", 0, 0, 10, 10), ("cat", 0, 0, 20, 80), ("dog", 0, 0, 100, 100)]
    train = [Picture("a.png", boxes, (100, 100)), Picture("b.png")]
    write_dataset("coco", tmp_path, ["cat", "dog"], train=train)
    report = frcnn.json("check", tmp_path, "input.short_side=200")
    assert report["splits"]["train"] == {
        "images": 2,
        "boxes": 3,
        "masks": 0,
        "keypoints": 0,
        "rotated_boxes": 0,
        "ignored_boxes": 0,
        "empty_images": 1,
        "most_boxes": 3,
        "boxes_by_class": [2, 1],
    }
    sizes = report["box_sizes"]
    assert [sizes[name] for name in ("small", "medium", "large")] == [1, 1, 1]
    assert [sizes["side_at_input"][name] for name in ("min", "median", "max")] == [20, 80, 200]
    assert sizes["height_over_width"]["max"] == 4
    assert "the data can be trained on" in frcnn("check", tmp_path).stdout


def test_anchor_coverage_is_that_of_a_search_of_all_anchors(frcnn, tmp_path):
    boxes = np.random.default_rng(0).uniform(2, 127, (300, 4))
    picture = Picture("a.png", [("cat", *box) for box in boxes.tolist()], (256, 256))
    write_dataset("coco", tmp_path, train=[picture])
    anchors = [
        (x, y, size / ratio**0.5, size * ratio**0.5)
        for size in (32, 64, 128, 256, 512)
        for ratio in (0.5, 1, 2)
        for y in range(0, 256, size // 8)
        for x in range(0, 256, size // 8)
    ]
    best = box_iou(
        box_convert(torch.tensor(boxes), "xywh", "xyxy"), box_convert(torch.tensor(anchors), "cxcywh", "xyxy")
    ).amax(dim=1)
    coverage = frcnn.json("check", tmp_path, "input.short_side=256")["anchor_coverage"]
    assert coverage == {key: int((best >= float(key)).sum()) / 300 for key in ("0.3", "0.5", "0.7")}


@pytest.mark.parametrize("kind", FORMATS)
def test_every_bad_image_is_named_in_one_pass(frcnn, tmp_path, kind):
    write_dataset(kind, tmp_path, train=cats(8), val=cats(1, "v"))
    folder = tmp_path / "images/train"
    put(folder / "a0.png", (folder / "a0.png").read_bytes()[:-40])
    put(folder / "a1.png", "")
    (folder / "a2.png").unlink()
    put_image(folder / "a3.png", (50, 40))
    shutil.copy(folder / "a4.png", tmp_path / "images/val/v0.png")
    checked = Checked(frcnn, tmp_path, status=2)
    assert "a0.png: is truncated" in checked.said("unreadable_image")
    assert "a1.png: is empty" in checked.said("unreadable_image")
    assert "a2." in checked.said("labels_without_image" if kind == "yolo" else "missing_image")
    assert kind == "yolo" or "a3.png: is 50x40, but is annotated as 100x80" in checked.said("size_mismatch")
    assert "a4.png" in checked.said("duplicate_across_splits")
    frcnn.refuses("check", tmp_path, naming=["a0.png", "data.max_unreadable_share"])
    frcnn("check", tmp_path, "data.max_unreadable_share=0.5")
    put(tmp_path / "images/val/v0.png", "")
    frcnn.refuses("check", tmp_path, "data.max_unreadable_share=0.5", naming=["v0.png", "validation"])


def test_every_bad_label_file_is_named_in_one_pass(frcnn, tmp_path):
    write_dataset("yolo", tmp_path, train=cats(3))
    files = [str(put(tmp_path / f"labels/train/a{index}.txt", "0 10 10 5 5")) for index in (0, 2)]
    report = frcnn.json("check", tmp_path, status=2)
    assert [problem["file"] for problem in report["problems"]] == files
    assert not report["trainable"]


def test_exif_is_ignored_only_where_the_annotated_size_says_so(frcnn, tmp_path):
    write_dataset("coco", tmp_path, train=[Picture("a.jpg", [CAT]), Picture("b.jpg", [CAT])])
    put_image(tmp_path / "images/train/a.jpg", (80, 100), exif=rotation(6))
    put_image(tmp_path / "images/train/b.jpg", (100, 80), exif=rotation(6))
    checked = Checked(frcnn, tmp_path)
    assert checked.kinds == {"exif_ignored": 1}
    assert "b.jpg" in checked.said("exif_ignored")


def assert_drawn_like(frcnn, folder, wanted):
    """`wanted` has the pixels of each file. The drawings are JPEG, so only means over blocks are compared."""
    coco = coco_json([Picture(str(file), size=(0, 0)) for file in wanted], ["cat"])
    frcnn("check", put(folder / "set.json", json.dumps(coco)), "--draw", folder / "drawn", status=2)
    drawings = sorted((folder / "drawn").iterdir())
    for drawing, (file, image) in zip(drawings, wanted.items(), strict=True):
        with Image.open(drawing) as drawn:
            assert drawn.size == image.size, file
            got, want = (np.asarray(each.convert("RGB").reduce(8), float) for each in (drawn, image))
        assert np.abs(got - want).mean() <= 3, file


def gradient():
    y, x = np.mgrid[:64, :96]
    return Image.fromarray(np.dstack([2 * x, 3 * y, 250 - x - y]).astype(np.uint8))


def test_colour_modes_are_decoded_as_pillow_does(frcnn, tmp_path):
    modes = {"jpg": ["L", "CMYK"], "png": ["1", "P", "LA", "RGBA"], "tif": ["L", "P", "CMYK"], "bmp": ["P"]}
    wanted = {}
    for extension, mode in [(key, value) for key, values in modes.items() for value in values]:
        file = tmp_path / f"{mode}.{extension}"
        wanted[file] = gradient().convert(mode)
        wanted[file].save(file)
    assert_drawn_like(frcnn, tmp_path, wanted)


@pytest.mark.parametrize("extension", ["png", "webp", "tif"])
def test_every_orientation_is_turned_upright(frcnn, tmp_path, extension):
    wanted = {}
    for orientation in range(1, 9):
        file, image = tmp_path / f"{orientation}.{extension}", gradient()
        image.save(file, exif=rotation(orientation), lossless=True)
        image.getexif()[274] = orientation
        wanted[file] = ImageOps.exif_transpose(image)
    assert_drawn_like(frcnn, tmp_path, wanted)


def test_real_encodings_are_read(frcnn, test_data, tmp_path):
    files = [file for file in (test_data / "formats/images").rglob("*.*") if file.is_file()]
    coco = coco_json([Picture(str(file), [("cat", 0, 0, 1, 1)], (0, 0)) for file in files], ["cat"])
    checked = Checked(
        frcnn, put(tmp_path / "set.json", json.dumps(coco)), "data.max_unreadable_share=0", status=2
    )
    causes = checked.said("unreadable_image").splitlines()
    assert len(causes) == 2
    assert "16bit.cropped.tif" in causes[0] and "almost black" in causes[0]
    assert "hopper.gif: is a GIF" in causes[1]
    for image in checked.coco["all"]["images"]:
        if not image["file_name"].endswith(".gif"):
            with Image.open(image["file_name"]) as opened:
                assert (image["width"], image["height"]) == ImageOps.exif_transpose(opened).size


def test_an_odd_class_name_stays_text(frcnn, tmp_path):
    name = '../<b>"x"\x1b[2J'
    write_dataset("coco", tmp_path / "set", [name], train=[Picture("a.png", [(name, *CAT[1:])])])
    assert Checked(frcnn, tmp_path / "set").boxes()["a.png"][0][0] == name
    done = frcnn("check", tmp_path / "set", "--draw", tmp_path / "drawn")
    assert '../<b>"x"\\x1b[2J' in done.stdout and "\x1b" not in done.stdout + done.stderr
    [drawing] = (tmp_path / "drawn").iterdir()
    assert drawing.name == "train_01_a.jpg"
    with Image.open(drawing) as drawn:
        assert np.abs(np.subtract(drawn.getpixel((25, 20)), drawn.getpixel((90, 5)))).max() > 30


def test_to_coco_is_read_again_and_replaces_only_its_own_files(frcnn, tmp_path):
    file = write_dataset("voc", tmp_path / "set", train=cats(3), val=cats(2, "v"))
    edit(file, "<name>", "<difficult>1</difficult><name>")
    for _ in range(2):
        frcnn("check", tmp_path / "set", "--to-coco", tmp_path / "coco")
    assert COCO(tmp_path / "coco/train.json").getImgIds() == [1, 2, 3]
    assert Checked(frcnn, tmp_path / "coco").coco == Checked(frcnn, tmp_path / "set").coco
    theirs = put(tmp_path / "coco/val.json", "{}")
    frcnn.refuses("check", tmp_path / "set", "--to-coco", theirs.parent, naming=[theirs])
    assert theirs.read_text() == "{}"
