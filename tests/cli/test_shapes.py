"""What annotation tools put on a shape, and their habits: each is applied, harmless, or reported."""

import json
import math

import numpy as np
import pytest
from dataset_files import CAT, Checked, Picture, edit, near, put, put_image, write_dataset
from PIL import Image
from pycocotools import mask as coco_mask

BAR = ("cat", 20, 35, 60, 10)
TURNED_BAR = {"a.png": [("cat", 45, 10, 10, 60)]}


def write_coco(folder, *annotations, classes=("cat",), **more):
    put_image(folder / "a.png")
    coco = more | {
        "images": [{"id": 1, "file_name": "a.png", "width": 100, "height": 80}],
        "categories": [{"id": id, "name": name} for id, name in enumerate(classes, 1)],
        "annotations": [{"image_id": 1, "category_id": 1} | entry for entry in annotations],
    }
    return put(folder / "labels.json", json.dumps(coco))


def write_voc(folder, *objects):
    put_image(folder / "a.png")
    put(
        folder / "a.xml",
        "<annotation>"
        + "".join(f"<object><name>cat</name>{body}</object>" for body in objects)
        + "</annotation>",
    )
    return folder


def write_yolo(folder, *files, names="cat\n"):
    for number, rows in enumerate(files):
        put_image(folder / f"images/{number}.png")
        put(folder / f"labels/{number}.txt", rows)
    put(folder / "classes.txt", names)
    return folder


def tags(**values):
    return "".join(f"<{tag}>{value}</{tag}>" for tag, value in values.items())


VOC_BAR = tags(bndbox=tags(xmin=20, ymin=35, xmax=80, ymax=45))
CAT_ROW = "0 0.25 0.5 0.3 0.5"


@pytest.mark.parametrize(
    ("entry", "more"),
    [
        ({"bbox": BAR[1:], "attributes": {"occluded": False, "rotation": 90.0}, "segmentation": []}, {}),
        ({"bbox": BAR[1:], "rotation": "270", "text": "\ud83d"}, {}),
        ({"bbox": BAR[1:], "attributes": [{"name": "rotation", "value": 90}]}, {}),
        ({"bbox": [20, 35, 80, 45], "metadata": {"rotation": 90}}, {"info": {"bbox_format": "xyxy"}}),
        ({"bbox": [50, 40, 60, 10, -90], "bbox_mode": 4}, {}),
        ({"bbox": [50, 40, 60, 10, 90]}, {"info": {"description": "COCO json file for Detectron2."}}),
    ],
    ids=["cvat", "fiftyone", "list", "mode in info", "bbox_mode", "detectron2"],
)
def test_a_turned_coco_box_is_its_bounds(frcnn, tmp_path, entry, more):
    checked = Checked(frcnn, write_coco(tmp_path, entry, **more))
    assert checked.boxes("all") == near(TURNED_BAR)
    assert checked.kinds == {"shape_as_box": 1}


def test_a_box_around_a_turned_polygon_is_not_turned_again(frcnn, tmp_path):
    entry = {"bbox": CAT[1:], "rotation": 30, "segmentation": [[10, 30, 30, 20, 40, 50, 20, 60]]}
    assert Checked(frcnn, write_coco(tmp_path, entry)).boxes("all") == {"a.png": [CAT]}


def test_other_box_conventions_are_applied_or_refused(frcnn, tmp_path):
    corners = [{"bbox": [10, 20, 40, 60], "bbox_mode": mode} for mode in (0, "BoxMode.XYXY_ABS")]
    others = [
        {"bbox": CAT[1:], "bbox_mode": "<BoxMode.XYWH_ABS: 1>"},
        {"bbox": [25, 40, 30, 40], "bbox_format": "cxcywh"},
    ]
    assert Checked(frcnn, write_coco(tmp_path, *corners, *others)).boxes("all") == {"a.png": [CAT] * 4}
    for entry in ({"bbox": [0, 0, 1, 1], "bbox_mode": 2}, {"bbox": [50, 40, 60, 10, 90]}):
        frcnn.refuses("check", write_coco(tmp_path, entry), naming=["labels.json", "bbox_mode"])


def test_polygons_and_runs_stand_in_for_a_missing_box(frcnn, tmp_path):
    pixels = np.zeros((80, 100), np.uint8, order="F")
    pixels[20:60, 10:40] = 1
    packed = {"size": [80, 100], "counts": coco_mask.encode(pixels)["counts"].decode()}
    runs = {"counts": [820, *[40] * 59, 4820], "size": [80, 100]}
    shapes = [{"segmentation": shape} for shape in ([[10, 20, 40, 20, 40, 60]], runs, packed)]
    checked = Checked(
        frcnn, write_coco(tmp_path, *shapes, {"bbox": [0, 0, 0, 0], "segmentation": packed, "rotation": 90})
    )
    assert checked.boxes("all") == {"a.png": [CAT] * 4}
    assert checked.report["splits"]["all"]["masks"] == 4 and set(checked.kinds) == {"duplicate_box"}


@pytest.mark.parametrize(
    "body",
    [
        tags(type="robndbox", robndbox=tags(cx=50, cy=40, w=60, h=10, angle=math.pi / 2)),
        VOC_BAR + tags(attributes=tags(attribute=tags(name="rotation", value=90.0))),
        VOC_BAR + tags(rotation=90),
        VOC_BAR + tags(attributes="pose=left, rotation=90.0"),
        VOC_BAR + tags(robndbox=tags(cx=50, cy=40, w=60, h=10, angle=math.pi / 2)),
        tags(polygon=tags(x1=45, y1=10, x2=55, y2=10, x3=50, y3=70)),
        tags(polygon=tags(point0="45,10", point1="55,10", point2="50,70")),
        tags(polygon="".join(tags(pt=tags(x=x, y=y)) for x, y in [(45, 10), (55, 10), (50, 70)])),
        tags(segm=tags(mask="m.png", box=tags(xmin=45, ymin=10, xmax=55, ymax=70))),
    ],
    ids=[
        "rolabelimg",
        "cvat",
        "fiftyone",
        "text",
        "both boxes",
        "numbered",
        "labelimgtool",
        "labelme",
        "labelme mask",
    ],
)
def test_other_voc_shapes_are_their_bounds(frcnn, tmp_path, body):
    checked = Checked(frcnn, write_voc(tmp_path, VOC_BAR, body))
    assert checked.boxes("all") == near({"a.png": [BAR, *TURNED_BAR["a.png"]]})
    is_polygon = "<polygon>" in body
    assert checked.report["splits"]["all"]["masks"] == is_polygon
    assert checked.kinds == (
        {} if is_polygon else {"invalid_mask" if "<segm>" in body else "shape_as_box": 1}
    )


def with_field(kind, folder, name, value):
    """Two boxes, of which the second has the field."""
    if kind == "coco":
        return write_coco(folder, {"bbox": CAT[1:]}, {"bbox": BAR[1:], name: value})
    if kind == "voc":
        return write_voc(
            folder, tags(bndbox=tags(xmin=10, ymin=20, xmax=40, ymax=60)), VOC_BAR + tags(**{name: value})
        )
    file = write_dataset("cvat", folder, all=[Picture("a.png", [CAT, BAR])])
    edit(file, 'ybr="45"/>', f'ybr="45"><attribute name="{name}">{value}</attribute></box>')
    return file


@pytest.mark.parametrize("kind", ["coco", "voc", "cvat"])
def test_a_field_means_the_same_in_every_format(frcnn, tmp_path, kind):
    def checked(name, value):
        return Checked(frcnn, with_field(kind, tmp_path, name, value))

    assert checked("ignore", 1).report["splits"]["all"]["ignored_boxes"] == 1
    assert checked("deleted", True).boxes("all") == {"a.png": [CAT]}
    assert "'angle'" in checked("angle", 0.5).said("ambiguous_field")
    assert checked("occluded", 1).report["unused_fields"] == {"occluded": {"shapes": 1, "harmless": True}}
    assert (
        "of unknown meaning: breed (1)" in frcnn("check", with_field(kind, tmp_path, "breed", "manx")).stdout
    )


def test_a_class_of_crowds_alone_is_named_with_the_remedy(frcnn, tmp_path):
    mask = {
        "bbox": BAR[1:],
        "category_id": 2,
        "iscrowd": 1,
        "segmentation": {"size": [80, 100], "counts": [0, 8000]},
    }

    def ignored(*keys, **fields):
        checked = Checked(
            frcnn, write_coco(tmp_path, {"bbox": CAT[1:]}, mask | fields, classes=("cat", "dog")), *keys
        )
        return checked.report["splits"]["all"]["ignored_boxes"], checked

    count, checked = ignored()
    assert count == 1 and "'dog' would never be learnt" in checked.said("class_never_learnt")
    assert "data.crowds=objects" in checked.said("class_never_learnt")
    assert ignored("data.crowds=objects")[0] == 0
    count, checked = ignored(attributes={"occluded": False})
    assert count == 0 and checked.kinds == {"masks_as_crowds": 1}
    assert ignored("data.crowds=ignored", attributes={"occluded": False})[0] == 1


@pytest.mark.parametrize(
    "tails",
    [
        (" .2 .4 2 .3 .6 2", " .2 .4 2 0 0 0"),
        (" .2 .4 1 0 0 0 0 0 0", " .2 .4 1 .3 .6 1 .3 .5 1"),
        (" .9 1", " .8 2"),
        (" 5.5", " 87.5"),
        (" .9 7", ""),
        (" 12", " .5"),
    ],
)
def test_what_follows_a_yolo_box_is_no_polygon(frcnn, tmp_path, tails):
    checked = Checked(frcnn, write_yolo(tmp_path, *(CAT_ROW + tail for tail in tails)))
    assert checked.boxes("all") == near({"0.png": [CAT], "1.png": [CAT]})
    assert set(checked.kinds) == {"extra_columns"}


@pytest.mark.parametrize(
    ("row", "box"),
    [
        ("0 .1 1 .2 .5 .3 .5 .4 1", (10, 40, 30, 40)),
        ("0 0 .25 .5 .25 .5 .5 0 .5", (0, 20, 50, 20)),
        ("0 .1 .5 .4 .5 .2 1", (10, 40, 30, 40)),
    ],
)
def test_polygons_that_all_touch_the_edge_stay_polygons(frcnn, tmp_path, row, box):
    checked = Checked(frcnn, write_yolo(tmp_path, row, row))
    assert checked.boxes("all") == near({"0.png": [("cat", *box)], "1.png": [("cat", *box)]})


@pytest.mark.parametrize(
    ("rows", "naming"),
    [
        (CAT_ROW + " -0.7", ["angle"]),
        (CAT_ROW + " 1.57", ["angle"]),
        ("YOLO_OBB\n0 50 40 60 10 90", ["YOLO_OBB"]),
        ("", ["all 2 label files are empty"]),
    ],
)
def test_yolo_labels_that_cannot_be_read_are_refused_by_name(frcnn, tmp_path, rows, naming):
    frcnn.refuses("check", write_yolo(tmp_path, rows, rows), naming=naming)


def test_empty_labels_are_named_beside_a_description_too(frcnn, tmp_path):
    write_dataset("yolo", tmp_path, train=[Picture("a.png"), Picture("b.png")])
    frcnn.refuses("check", tmp_path, naming=["all 2 label files are empty"])


def test_label_studios_notes_number_the_classes(frcnn, tmp_path):
    def boxes(**ids):
        put(
            tmp_path / "notes.json",
            json.dumps({"categories": [{"id": id, "name": name} for name, id in ids.items()]}),
        )
        report = frcnn.json("check", tmp_path)
        return dict(zip(report["classes"], report["splits"]["all"]["boxes_by_class"], strict=True))

    write_yolo(tmp_path, CAT_ROW, CAT_ROW, names="cat\ndog\n")
    assert boxes(cat=1, dog=0) == boxes(cat=7.0, dog="0") == {"cat": 0, "dog": 2}
    assert boxes(katze=1, hund=0) == {"cat": 2, "dog": 0}  # The user has renamed them since.
    put(tmp_path / "notes.json", '{"categories": [')
    assert "notes.json: cannot be read" in Checked(frcnn, tmp_path).said("unused_file")


@pytest.mark.parametrize(
    ("contributor", "box", "is_upright"),
    [("Label Studio", [5, 5, 30, 20], True), ("", [5, 75, 30, 20], True), ("", [5, 5, 30, 20], False)],
)
def test_a_phone_photo_with_its_stored_size(frcnn, tmp_path, contributor, box, is_upright):
    file = write_coco(tmp_path, {"bbox": box}, info={"contributor": contributor})
    exif = Image.Exif()
    exif[274] = 6
    put_image(tmp_path / "a.png", exif=exif)
    checked = Checked(frcnn, file, "--draw", tmp_path / "drawn")
    assert checked.boxes("all") == {"a.png": [("cat", *box)]}
    [image] = checked.coco["all"]["images"]
    size = Image.open(tmp_path / "drawn/all_01_a.jpg").size
    assert (image["width"], image["height"]) == size == ((80, 100) if is_upright else (100, 80))


def test_a_code_page_can_be_named(frcnn, tmp_path):
    names = ["功夫", "碁盤"]  # The first has a backslash as its second byte.
    write_yolo(tmp_path / "yolo", CAT_ROW, names="\n".join(names).encode("cp950"))
    assert "save it as UTF-8" in Checked(frcnn, tmp_path / "yolo").said("guessed_encoding")
    assert Checked(frcnn, tmp_path / "yolo", "data.encoding=cp950").classes == names
    frcnn.refuses("check", tmp_path / "yolo", "data.encoding=klingon", naming=["data.encoding"])
    for kind, declaration, keys in [
        ("coco", "", ["data.encoding=big5"]),
        ("voc", '<?xml version="1.0" encoding="Big5"?>', []),
    ]:
        file = write_dataset(
            kind, tmp_path / kind, names[:1], train=[Picture("a.png", [(names[0], *CAT[1:])])]
        )
        put(file, (declaration + file.read_text()).encode("cp950"))
        checked = Checked(frcnn, tmp_path / kind, *keys)
        assert checked.classes == names[:1] and not checked.kinds


def test_a_second_dataset_is_refused_wherever_its_images_lie(frcnn, tmp_path):
    write_dataset("coco", tmp_path / "data/yard", train=[Picture("a.png", [CAT])])
    frcnn("check", tmp_path / "data/yard", "--to-coco", tmp_path / "data/copy")
    assert "copy" in Checked(frcnn, tmp_path / "data").said("unused_file")
    write_dataset("coco", tmp_path / "elsewhere", train=[Picture("b.png", [CAT])])
    frcnn("check", tmp_path / "elsewhere", "--to-coco", tmp_path / "data/dock")
    frcnn.refuses("check", tmp_path / "data", naming=["several datasets", "yard", "dock"])


def test_a_second_dataset_within_the_first_is_refused(frcnn, tmp_path):
    write_dataset("yolo", tmp_path, train=[Picture("a.png", [CAT])])
    write_dataset("coco", tmp_path / "copy", train=[Picture("a.png", [CAT], (50, 70))])
    frcnn("check", tmp_path)
    write_dataset("coco", tmp_path / "extra", train=[Picture("b.png", [CAT])])
    frcnn.refuses("check", tmp_path, naming=["several datasets", "extra"])


def test_the_pages_and_bands_that_a_tiff_loses_are_listed(frcnn, trained_run, tmp_path):
    write_yolo(tmp_path, CAT_ROW, CAT_ROW)
    for file in (tmp_path / "images").iterdir():
        file.unlink()
    pages = [Image.new("L", (100, 80), shade) for shade in range(5)]
    pages[0].save(tmp_path / "images/0.tif", save_all=True, append_images=pages[1:])
    Image.new("RGBA", (100, 80), (200, 160, 120, 64)).save(tmp_path / "images/1.tif")
    checked = Checked(frcnn, tmp_path, "--draw", tmp_path / "drawn")
    assert "only the first of its 5 pages" in checked.said("extra_pages")
    assert "1.tif" in checked.said("extra_bands")
    assert Image.open(tmp_path / "drawn/all_02_1.jpg").getpixel((95, 5)) == pytest.approx(
        (200, 160, 120), abs=2
    )
    assert (
        "first of its 5 pages"
        in frcnn("predict", trained_run / "best.safetensors", tmp_path / "images").stderr
    )
