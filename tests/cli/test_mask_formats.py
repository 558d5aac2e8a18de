"""Masks as each annotation format holds them."""

import base64
import io
import json

import numpy as np
import pytest
from dataset_files import CAT, Checked, Picture, coco_json, edit, put, put_image, voc_xml, write_dataset
from mask_files import MASKS, decode, encode, mask_iou, masks_by_name, run_lengths
from PIL import Image

SIZE = (80, 100)
TRIANGLE, SQUARE = [10, 20, 40, 20, 40, 60], [50, 30, 60, 30, 60, 40, 50, 40]
TRIANGLE_PIXELS, BOTH_PIXELS = decode([TRIANGLE], SIZE), decode([TRIANGLE, SQUARE], SIZE)
# It has a hole and two parts, and no symmetry.
FRAME = np.zeros(SIZE, bool)
FRAME[20:50, 10:40], FRAME[25:30, 15:35], FRAME[55:60, 10:13] = True, False, True


def read(frcnn, folder, *keys):
    checked = Checked(frcnn, folder, *keys, status=None)
    (coco,) = checked.coco.values()
    (masks,) = masks_by_name(coco).values()
    return masks, checked


def assert_masks(masks, expected):
    assert len(masks) == len(expected)
    for mask, wanted in zip(masks, expected, strict=True):
        assert mask is None if wanted is None else np.array_equal(mask, wanted)


def write_coco(folder, *segmentations):
    coco = coco_json([Picture("a.png", [CAT] * len(segmentations))], ["cat"])
    for number, (entry, segmentation) in enumerate(zip(coco["annotations"], segmentations, strict=True)):
        entry |= {"id": 700 + number, "segmentation": segmentation}
    put_image(folder / "a.png")
    return put(folder / "train.json", json.dumps(coco))


def write_cvat(folder, *shapes):
    edit(write_dataset("cvat", folder, train=[Picture("a.png")]), "</image>", "\n".join(shapes) + "</image>")
    return folder


def cvat_polygon(values, more=""):
    points = ";".join(f"{x},{y}" for x, y in np.reshape(values, (-1, 2)))
    return f'<polygon label="cat" points="{points}" {more}/>'


def write_labelme(folder, *shapes):
    put_image(folder / "a.png")
    put(
        folder / "a.json",
        json.dumps({"shapes": [{"label": "cat"} | each for each in shapes], "imagePath": "a.png"}),
    )
    return folder


def ellipse(x, y, along, across, degrees=0):
    rows, columns = np.indices(SIZE) + 0.5
    turned = (columns - x + 1j * (rows - y)) * np.exp(-1j * np.radians(degrees))
    return np.hypot(turned.real / along, turned.imag / across) < 1


def test_cocos_polygons_and_both_kinds_of_runs(frcnn, tmp_path):
    plain = {"size": SIZE, "counts": run_lengths(FRAME.T.ravel())}
    points = np.reshape(TRIANGLE, (-1, 2)).tolist()
    shapes = [
        [TRIANGLE, SQUARE, [1, 2, 3, 4]],
        encode(FRAME),
        plain,
        TRIANGLE,
        points,
        [points],
        [],
        [[]],
        None,
    ]
    masks, checked = read(frcnn, write_coco(tmp_path, *shapes))
    assert_masks(masks, [BOTH_PIXELS, FRAME, FRAME, *[TRIANGLE_PIXELS] * 3, None, None, None])
    (counts,) = checked.report["splits"].values()
    assert counts["masks"] == 6 and "invalid_mask" not in checked.kinds


@pytest.mark.parametrize(
    ("segmentation", "cause"),
    [
        ([TRIANGLE[:-1]], "5 numbers"),
        ([TRIANGLE[:4]], "three corners"),
        ([[*TRIANGLE[:5], None]], "corner at"),
        ([[*TRIANGLE[:5], 1e300]], "corner at"),
        ([[*TRIANGLE[:5], "x"]], "not a number"),
        ({"size": SIZE, "counts": [5, 5]}, "cover 10 pixels"),
        ({"size": SIZE, "counts": [8005, -5]}, "length -5"),
        ({"size": SIZE, "counts": "b'12 3'"}, "'counts'"),
        ({"counts": [0, 8000]}, "'size'"),
        ({"size": [10**6, 1], "counts": [0, 10**6]}, "'size'"),
        (encode(FRAME.T), "80x100 image"),
        ([SQUARE], "no pixel in its box"),
        (encode(FRAME & False), "no pixel in its box"),
    ],
)
def test_a_broken_mask_is_named_and_leaves_its_box(frcnn, tmp_path, segmentation, cause):
    masks, checked = read(frcnn, write_coco(tmp_path, [TRIANGLE], segmentation, [TRIANGLE]))
    assert_masks(masks, [TRIANGLE_PIXELS, None, TRIANGLE_PIXELS])
    assert "annotation 701" in checked.said("invalid_mask") and cause in checked.said("invalid_mask")


def test_polygons_in_shares_of_the_image_beside_boxes_in_pixels(frcnn, tmp_path):
    shares = (np.reshape(TRIANGLE, (-1, 2)) / SIZE[::-1]).ravel().tolist()
    assert_masks(read(frcnn, write_coco(tmp_path, [shares]))[0], [TRIANGLE_PIXELS])


def test_a_group_that_lacks_a_parts_mask_has_none(frcnn, tmp_path):
    def shapes(group, **other):
        return {"points": np.reshape(TRIANGLE, (-1, 2)).tolist(), "group_id": group}, other | {
            "group_id": group
        }

    own_box = shapes(1, shape_type="rectangle", points=[[9, 19], [41, 61]])
    other_box = shapes(2, shape_type="rectangle", points=[[60, 20], [90, 60]])
    masks, checked = read(
        frcnn, write_labelme(tmp_path, *own_box, *other_box, *shapes(3, points=[[12, 30], [15, 40]]))
    )
    assert_masks(masks, [TRIANGLE_PIXELS, None, None])
    assert "group 2 has no mask" in checked.said("invalid_mask")


def test_yolos_polygons(frcnn, tmp_path):
    shares = " ".join(map(str, (np.reshape(TRIANGLE, (-1, 2)) / SIZE[::-1]).ravel()))
    put(write_dataset("yolo", tmp_path, train=[Picture("a.png")]), f"0 {shares}\n0 0.5 0.5 0.2 0.2\n")
    masks, checked = read(frcnn, tmp_path)
    assert_masks(masks, [TRIANGLE_PIXELS, None])
    assert not checked.kinds
    (tmp_path / "data.yaml").unlink()
    assert "kpt_shape" in read(frcnn, tmp_path)[1].said("polygon_rows")


def test_cvats_polygons_masks_and_ellipses(frcnn, tmp_path):
    runs = ", ".join(map(str, run_lengths(FRAME[20:60, 10:40].ravel())))
    mask = '<mask label="cat" rle="{}" left="10" top="20" width="30" height="40"/>'
    oval = '<ellipse label="cat" cx="50" cy="40" rx="30" ry="12" rotation="25"/>'
    write_cvat(tmp_path, cvat_polygon(TRIANGLE), mask.format(runs), mask.format("3, 4"), oval)
    (*masks, turned), checked = read(frcnn, tmp_path)
    assert_masks(masks, [TRIANGLE_PIXELS, FRAME, None])
    assert mask_iou(turned, ellipse(50, 40, 30, 12, 25)) > 0.98
    assert "line 6: its 'rle' covers 7 pixels" in checked.said("invalid_mask")


def test_cvats_groups_are_one_object_for_a_model_with_masks(frcnn, tmp_path):
    parts = [cvat_polygon(each, 'group_id="4"') for each in (TRIANGLE, SQUARE)]
    write_cvat(tmp_path, parts[0], cvat_polygon(TRIANGLE), parts[1])
    masks, checked = read(frcnn, tmp_path, MASKS)
    assert_masks(masks, [BOTH_PIXELS, TRIANGLE_PIXELS])
    assert checked.boxes()["a.png"][0] == ("cat", 10, 20, 50, 40)
    assert len(read(frcnn, tmp_path)[0]) == 3


def test_labelmes_polygons_groups_circles_and_masks(frcnn, tmp_path):
    png = io.BytesIO()
    Image.fromarray(FRAME[20:60, 10:40].astype(np.uint8)).save(png, "PNG")
    drawn = {
        "shape_type": "mask",
        "points": [[10, 20], [39, 59]],
        "mask": base64.b64encode(png.getvalue()).decode(),
    }
    parts = [{"points": np.reshape(each, (-1, 2)).tolist(), "group_id": 1} for each in (TRIANGLE, SQUARE)]
    box, circle = ({"shape_type": kind, "points": [[50, 40], [62, 56]]} for kind in ("rectangle", "circle"))
    (*masks, disc), checked = read(
        frcnn, write_labelme(tmp_path, *parts, drawn, drawn | {"mask": "x"}, box, circle)
    )
    assert_masks(masks, [BOTH_PIXELS, FRAME, None, None])
    assert mask_iou(disc, ellipse(50, 40, 20, 20)) > 0.98
    assert "shape 4: its 'mask' is not a PNG" in checked.said("invalid_mask")


@pytest.mark.parametrize("extension", ["jpg", "png"])
@pytest.mark.parametrize("style", ["devkit", "other order", "other colours", "rgb", "grey", "16 bits"])
def test_vocs_segmentation_objects(frcnn, tmp_path, style, extension):
    square = decode([SQUARE], SIZE)
    boxes = [CAT, ("cat", 70, 5, 9, 9), ("cat", 50, 30, 10, 10)]
    put(tmp_path / "Annotations/a.xml", voc_xml(Picture(f"a.{extension}", boxes)))
    put_image(tmp_path / f"JPEGImages/a.{extension}")
    indices = (2 * FRAME + square if style == "other order" else FRAME + 3 * square).astype(np.uint8)
    indices[19, 10:40] = 255
    picture = Image.fromarray(indices.astype(np.uint16) % 255 if style == "16 bits" else indices)
    if style not in ("grey", "16 bits"):
        picture.putpalette([0, 0, 0, 128, 0, 0, 0, 128, 0, 128, 128, 0, *[9] * 753, 224, 224, 192])
    if style == "other colours":
        picture.putpalette([255, 255, 255, *[0] * 765])
    for folder in ("SegmentationObject", "SegmentationClass"):
        (picture.convert("RGB") if style == "rgb" else picture).save(put(tmp_path / folder / "a.png", ""))
    masks, checked = read(frcnn, tmp_path)
    assert_masks(masks, [FRAME, None, square])
    assert not checked.kinds and "JPEGImages" in checked.coco["all"]["images"][0]["file_name"]

    put(tmp_path / "SegmentationObject/a.png", "broken")
    masks, checked = read(frcnn, tmp_path)
    assert masks == [None] * 3 and "SegmentationObject/a.png" in checked.said("invalid_mask")


def test_a_voc_object_does_not_get_the_region_of_one_that_was_deleted(frcnn, tmp_path):
    put(tmp_path / "Annotations/a.xml", voc_xml(Picture("a.jpg", [CAT])))
    put_image(tmp_path / "JPEGImages/a.jpg")
    indices = 2 * FRAME.astype(np.uint8)
    indices[25:30, 15:35] = 1
    Image.fromarray(indices).save(put(tmp_path / "SegmentationObject/a.png", ""))
    masks, checked = read(frcnn, tmp_path)
    assert_masks(masks, [FRAME])
    assert "1 of its regions" in checked.said("invalid_mask")


def test_vocs_polygons(frcnn, tmp_path):
    corners = "".join(
        f"<x{n}>{x}</x{n}><y{n}>{y}</y{n}>" for n, (x, y) in enumerate(np.reshape(TRIANGLE, (-1, 2)))
    )
    file = write_dataset("voc", tmp_path, train=[Picture("a.png", [CAT])])
    edit(file, "</object>", f"<polygon>{corners}</polygon></object>")
    assert_masks(read(frcnn, tmp_path)[0], [TRIANGLE_PIXELS])


def test_check_draws_a_mask_and_leaves_its_hole(frcnn, tmp_path):
    file = write_coco(tmp_path / "data", encode(FRAME))
    Image.new("RGB", SIZE[::-1]).save(tmp_path / "data/a.png")
    assert "masks" in frcnn("check", file, "--draw", tmp_path / "drawn", status=None).stdout
    drawn = np.asarray(Image.open(next((tmp_path / "drawn").iterdir())).convert("L"))
    assert drawn[40, 25] > 40 > drawn[27, 25]


@pytest.mark.parametrize("is_labelled_upright", [True, False])
def test_masks_follow_a_photo_that_exif_turns(frcnn, tmp_path, is_labelled_upright):
    edit(write_coco(tmp_path, [TRIANGLE], encode(FRAME)), "a.png", "a.jpg")
    (tmp_path / "a.png").unlink()
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.new("RGB", SIZE if is_labelled_upright else SIZE[::-1]).save(tmp_path / "a.jpg", exif=exif)
    masks, checked = read(frcnn, tmp_path)
    assert_masks(masks, [TRIANGLE_PIXELS, FRAME])
    assert set(checked.kinds) - {"duplicate_box"} == (set() if is_labelled_upright else {"exif_ignored"})
