"""Annotations as tools write them and people edit them."""

import json
import random

import pytest
from dataset_files import CAT, FORMATS, Checked, Picture, coco_json, edit, near, put, put_image, write_dataset

every_format = pytest.mark.parametrize("kind", FORMATS)
ONE_CAT = {"a.jpg": [CAT]}


def one_image(kind, folder, *boxes, classes=("cat",)):
    return write_dataset(kind, folder, classes, train=[Picture("a.jpg", boxes or [CAT])])


def put_coco(folder, split="train", annotations=({},), **lists):
    """A file of one image; each of `annotations` changes a default one, and None removes a key."""
    put_image(folder / f"{split}.jpg")
    coco = coco_json([Picture(f"{split}.jpg", [CAT])], ["cat"])
    changed = [coco["annotations"][0] | change for change in annotations]
    coco["annotations"] = [
        {key: value for key, value in entry.items() if value is not None} for entry in changed
    ]
    return put(folder / f"{split}.json", json.dumps(coco | lists))


def categories(*entries):
    return [dict(zip(["id", "name", "supercategory"], entry, strict=False)) for entry in entries]


@every_format
@pytest.mark.parametrize("seed", range(3))
def test_a_random_dataset_comes_back(frcnn, tmp_path, kind, seed):
    rng = random.Random(seed)
    classes = rng.sample(["cat", "big dog", "Öl", "猫", "a<b&c", 'say "x"', "up/down", "007", "null"], 5)

    def picture(index):
        size = rng.randint(2, 200), rng.randint(2, 200)
        boxes = [(name, *(rng.uniform(0.01, 0.5) * side for side in size * 2)) for name in classes]
        name = f"{rng.choice(['img', 'Café 1.5', '写真', 'a&b'])}_{index}.{rng.choice(['png', 'JPG', 'bmp'])}"
        return Picture(name, rng.choices(boxes, k=rng.randint(0, 4)) if index else boxes, size)

    splits = {
        split: [picture(10 * n + i) for i in range(4)] for n, split in enumerate(["train", "val", "test"])
    }
    write_dataset(kind, tmp_path, classes, **splits)
    checked = Checked(frcnn, tmp_path)
    assert checked.report["format"] == kind
    assert checked.classes == (sorted(classes) if kind == "voc" else classes)
    assert set(checked.kinds) <= {"duplicate_box"}
    for split, pictures in splits.items():
        assert checked.boxes(split) == near({picture.name: picture.boxes for picture in pictures})


@every_format
@pytest.mark.parametrize(
    "save",
    [
        lambda text: ("\n" + text.replace("\n", "  \r\n\r\n")).encode("utf-8-sig"),
        lambda text: text.replace("\n", "\r").encode("utf-16"),
        lambda text: text.encode("cp1252"),
    ],
    ids=["bom-crlf-blanks", "utf-16", "windows-1252"],
)
def test_the_way_of_saving_changes_nothing(frcnn, tmp_path, kind, save):
    picture = Picture("la crème.jpg", [("café au lait", 1, 2, 3, 4)])
    write_dataset(kind, tmp_path, ["café au lait"], train=[picture])
    for file in tmp_path.rglob("*.*"):
        if file.suffix != ".jpg":
            put(file, save(file.read_text()))
    assert Checked(frcnn, tmp_path).boxes() == near({picture.name: picture.boxes})


@every_format
def test_bad_boxes_are_dropped_and_counted(frcnn, tmp_path, kind):
    bad = [
        (10, 10, 5, 0),
        (50, 50, -5, 5),
        (50, 50, -5, -5),
        (float("nan"), 1, 2, 3),
        (1, 2, float("inf"), 3),
    ]
    past_edge, outside = ("cat", 90, 70, 20, 20), ("cat", 110, 10, 20, 20)
    file = one_image(kind, tmp_path, CAT, *[("cat", *box) for box in bad], past_edge, outside)
    checked = Checked(frcnn, tmp_path)
    assert checked.boxes() == near({"a.jpg": [CAT, past_edge]})
    assert checked.kinds == {"invalid_box": 5, "box_past_edge": 1, "box_outside_image": 1}
    assert {problem["file"] for problem in checked.report["problems"]} == {str(file)}


@every_format
def test_images_without_boxes_are_negatives(frcnn, tmp_path, kind):
    write_dataset(kind, tmp_path, train=[Picture("a.jpg", [CAT]), Picture("b.jpg"), Picture("c.jpg")])
    for labels in [*tmp_path.rglob("c.xml"), *tmp_path.rglob("c.txt")]:
        labels.unlink()
    checked = Checked(frcnn, tmp_path)
    assert checked.boxes() == near({**ONE_CAT, "b.jpg": [], "c.jpg": []})
    assert checked.kinds == ({"no_label_file": 1} if kind in ("voc", "yolo") else {})


@every_format
def test_data_classes_chooses_and_orders(frcnn, tmp_path, kind):
    boxes = [(name, *CAT[1:]) for name in ("cat", "dog", "eel")]
    one_image(kind, tmp_path, *boxes, classes=["cat", "dog", "eel"])
    checked = Checked(frcnn, tmp_path, "data.classes=[eel,cat]")
    assert checked.classes == ["eel", "cat"]
    assert checked.boxes() == near({"a.jpg": boxes[::2]})
    assert "'dog'" in checked.said("class_left_out")
    frcnn.refuses("check", tmp_path, "data.classes=[dgo]", naming=["dgo", "'dog'"])


@every_format
def test_five_thousand_boxes_are_all_kept(frcnn, tmp_path, kind):
    one_image(kind, tmp_path, *[("cat", index % 90, index // 90, 5, 5) for index in range(5000)])
    assert Checked(frcnn, tmp_path).counts == {"train": (1, 5000)}


@pytest.mark.parametrize(
    ("kind", "size", "absent"),
    [
        ("coco", '"width": 100', '"width": 0'),
        ("coco", '"height": 80', '"other": null'),
        ("voc", "<width>100</width><height>80</height>", "<width>0</width><height></height>"),
        ("cvat", 'width="100" height="80"', ""),
    ],
)
def test_an_absent_size_is_read_from_the_image(frcnn, tmp_path, kind, size, absent):
    edit(one_image(kind, tmp_path), size, absent)
    [image] = Checked(frcnn, tmp_path).coco["train"]["images"]
    assert (image["width"], image["height"]) == (100, 80)


@pytest.mark.parametrize("ids", [[1, 7, 90], [0, 1], [2**63 + 1, 2**70], ["3f2b-a", "x"]])
def test_coco_ids_are_kept(frcnn, tmp_path, ids):
    listed = categories(*[(id, f"class {id}") for id in ids])
    images = [{"id": id, "file_name": put_image(tmp_path / f"{id}.png").name} for id in ids]
    annotations = [{"image_id": str(id), "category_id": str(id)} for id in ids]
    put_coco(tmp_path, annotations=annotations, images=images, categories=listed[::-1])
    coco = Checked(frcnn, tmp_path).coco["train"]
    assert coco["categories"] == listed
    assert [(entry["image_id"], entry["category_id"]) for entry in coco["annotations"]] == [
        (id, id) for id in ids
    ]


@pytest.mark.parametrize("parent", ["animals", "cat"])
def test_an_unused_parent_category_is_left_out(frcnn, tmp_path, parent):
    put_coco(tmp_path, categories=categories((0, parent, "none"), (1, "cat", parent), (2, "dog", parent)))
    checked = Checked(frcnn, tmp_path)
    assert checked.coco["train"]["categories"] == categories((1, "cat"), (2, "dog"))
    assert checked.kinds == {"unused_parent_category": 1}


def test_coco_splits_are_aligned_by_name_and_keep_their_ids(frcnn, tmp_path):
    put_coco(tmp_path, categories=categories((1, "cat"), (2, "dog")))
    put_coco(tmp_path, "val", [{}, {"category_id": 2}], categories=categories((1, "eel"), (2, "cat")))
    checked = Checked(frcnn, tmp_path)
    assert checked.classes == ["cat", "dog", "eel"]
    assert checked.report["splits"]["val"]["boxes_by_class"] == [1, 0, 1]
    assert [entry["category_id"] for entry in checked.coco["val"]["annotations"]] == [1, 2]
    assert checked.kinds == {"classes_aligned": 1, "class_not_in_training": 1}


def test_coco_defaults_and_repeated_annotation_ids(frcnn, tmp_path):
    polygon = {"bbox": [], "segmentation": [[1, 2, 9, 3, 4, 8], [20, 4, 5, 5, 6, 6]], "id": None}
    crowd = {"bbox": ["1", "1", "2", "2"], "iscrowd": True, "image_id": 0.0}
    put_coco(tmp_path, annotations=[{"id": 0}, {"id": 0, "area": 7.5, "bbox": [1, 2, 3, 4]}, polygon, crowd])
    entries = Checked(frcnn, tmp_path).coco["train"]["annotations"]
    assert [(entry["bbox"], entry["area"], entry["iscrowd"]) for entry in entries] == [
        ([10, 20, 30, 40], 1200, 0),
        ([1, 2, 3, 4], 7.5, 0),
        ([1, 2, 19, 6], 114, 0),
        ([1, 1, 2, 2], 4, 1),
    ]


def test_coco_names_what_is_unlisted_or_listed_twice(frcnn, tmp_path):
    put_coco(tmp_path, annotations=[{}, {"image_id": 404}, {"category_id": 55}])
    checked = Checked(frcnn, tmp_path)
    assert checked.counts == {"train": (1, 1)}
    assert "image 404" in checked.said("unlisted_image")
    assert "category 55" in checked.said("unlisted_category")
    put_coco(tmp_path, images=[{"id": 12, "file_name": "a.jpg"}, {"id": "12", "file_name": "b.jpg"}])
    frcnn.refuses("check", tmp_path, naming=["train.json", "id 12", "a.jpg", "b.jpg"])


@pytest.mark.parametrize(
    ("kind", "old", "new", "cause"),
    [
        ("coco", "]\n}", "", "truncated"),
        ("coco", '"categories"', "categories", "line 23"),
        ("coco", "40\n", "40, 5\n", "5 numbers"),
        ("coco", "40\n", '"n/a"\n', "'n/a'"),
        ("coco", '"image_id"', '"image"', "no 'image_id'"),
        ("voc", "</bndbox>", "", "line 4"),
        ("voc", ">10<", ">1,234<", "line 4: '1,234'"),
        ("voc", "cat", " ", "no <name>"),
        ("cvat", 'xtl="10"', 'xtl="ten"', "line 4: 'ten'"),
        ("cvat", "</annotations>", '<image name="a.jpg"/></annotations>', "second image"),
        ("yolo", "\n", "\n0 25 40 30 40", "line 2: 25 looks like pixels"),
        ("yolo", "\n", "\n\n1 0.5 0.5 0.1 0.1", "line 3: class 1 is past"),
        ("yolo", "\n", "\n0 0.5 0.5 0.1", "line 2"),
        ("yolo", "\n", "\ncat 0.5 0.5 0.1 0.1", "line 2: 'cat'"),
    ],
)
def test_a_malformed_file_is_refused_with_its_cause(frcnn, tmp_path, kind, old, new, cause):
    file = one_image(kind, tmp_path)
    edit(file, old, new)
    frcnn.refuses("check", tmp_path, naming=[file, cause])


def test_voc_as_tools_write_it(frcnn, tmp_path):
    put_image(tmp_path / "a.png")
    put_image(tmp_path / "other.jpg")
    box = "<bndbox><ymax>40,5</ymax><xmax> 57.36 </xmax><xmin>1</xmin><ymin>2</ymin></bndbox>"
    part = f"<part><name>head</name>{box.replace('57.36', '9')}</part>"
    put(
        tmp_path / "a.xml",
        f"<annotation><object>{part}{box}<name> person </name></object><filename>other.jpg</filename>"
        f"<object><difficult>1</difficult><name>dog</name>{box}</object></annotation>",
    )
    put(tmp_path / "other.xml", f"<annotation><object><name>dog</name>{box}</object></annotation>")
    checked = Checked(frcnn, tmp_path)
    assert checked.classes == ["dog", "person"]
    assert checked.boxes("all")["a.png"] == [("person", 1, 2, 56.36, 38.5), ("dog", 1, 2, 56.36, 38.5)]
    assert [entry.get("difficult") for entry in checked.coco["all"]["annotations"]] == [None, 1, None]
    one_based = Checked(frcnn, tmp_path, "data.voc_one_based=true")
    assert one_based.boxes("all")["other.jpg"] == [("dog", 0, 1, 57.36, 39.5)]


@pytest.mark.parametrize(
    ("row", "noted"),
    [
        ("0 0.1 0.25 0.4 0.25 0.3 0.75", set()),
        ("0 0.1 0.25 0.4 0.25 0.3 0.75 0.9", {"extra_columns"}),
        ("0 0.25 0.5 0.3 0.5 0.93", {"extra_columns"}),
        ("# comment\n0.0\t2.5e-1\t0,5\t0,3\t.5", set()),
        ("0,0.25,0.5,0.3,0.5", set()),
    ],
)
def test_yolo_rows(frcnn, tmp_path, row, noted):
    put(one_image("yolo", tmp_path), row)
    checked = Checked(frcnn, tmp_path)
    assert checked.boxes() == near(ONE_CAT)
    assert set(checked.kinds) == noted


def test_yolo_keypoints_are_not_a_polygon(frcnn, tmp_path):
    put(one_image("yolo", tmp_path), "0 0.25 0.5 0.3 0.5 0.9 0.9")
    edit(tmp_path / "data.yaml", "names", "kpt_shape: [1, 2]\nnames")
    assert Checked(frcnn, tmp_path).boxes() == near(ONE_CAT)


@pytest.mark.parametrize(
    "names",
    ["names: [no, cat]", "names: {1: cat, 0: no}", "names:\n- no\n- cat", "names: obj.names", "nc: 2"],
)
def test_yolo_names_in_every_form(frcnn, tmp_path, names):
    one_image("yolo", tmp_path, classes=["no", "cat"])
    put(tmp_path / "obj.names", "no\r\ncat\r\n\r\n")
    put(tmp_path / "data.yaml", f"train: images/train\n{names}\n")
    checked = Checked(frcnn, tmp_path)
    assert (checked.classes, checked.boxes()) == (["no", "cat"], near(ONE_CAT))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("nc: 2\nnames: [cat]", "'2'"),
        ("names: {0: cat, 2: dog}", "0 to 1"),
        ("names:\n\t0: cat", "tabs"),
        ('names: [cat]\nval: "C:\\Users\\me"', "single quotes"),
        ("names: [cat]\nnames: [dog]", "twice"),
        ("names: [cat]\n---\n,", "comma"),
    ],
)
def test_a_wrong_data_yaml_is_refused(frcnn, tmp_path, text, cause):
    one_image("yolo", tmp_path)
    put(tmp_path / "data.yaml", f"train: images/train\n{text}\n")
    frcnn.refuses("check", tmp_path, naming=["data.yaml", cause])


def test_cvat_shapes(frcnn, tmp_path):
    shapes = """<polygon label="cat" points="10,20;40,25;30,60"/>
        <ellipse label="cat" cx="25" cy="40" rx="15" ry="20"/>
        <mask label="cat" rle="0, 1200" left="10" top="20" width="30" height="40"/>
        <box label="cat" xtl="5" ytl="25" xbr="45" ybr="55" rotation="90">
          <attribute name="difficult">true</attribute></box>
        <points label="cat" points="1,1"/><tag label="cat"/></image>"""
    edit(one_image("cvat", tmp_path), "</image>", shapes)
    checked = Checked(frcnn, tmp_path)
    assert checked.boxes() == near({"a.jpg": [CAT] * 5})
    assert checked.report["splits"]["train"]["ignored_boxes"] == 1
    assert checked.kinds["unsupported_shape"] == 2


def test_cvat_tracks(frcnn, tmp_path):
    box = '<box frame="{}" outside="{}" xtl="10" ytl="20" xbr="40" ybr="60"/>'
    track = "".join(box.format(frame, int(frame == 2)) for frame in range(3))
    put(tmp_path / "annotations.xml", f'<annotations><track label="cat">{track}</track></annotations>')
    names = [put_image(tmp_path / "images" / f"frame_{frame:06}.PNG").name for frame in range(3)]
    assert Checked(frcnn, tmp_path).boxes("all") == dict(zip(names, [[CAT], [CAT], []], strict=True))


DEEP = 200_000
PAST_LIMITS = {
    "json-nesting": ("coco", lambda: '{"images": ' + "[" * DEEP),
    "json-entry": ("coco", lambda: '{"images": ["' + "x" * (65 << 20)),
    "voc-nesting": ("voc", lambda: "<annotation>" + "<a>" * DEEP),
    "cvat-nesting": ("cvat", lambda: "<annotations>" + "<a>" * DEEP),
    "cvat-boxes": ("cvat", lambda: "<annotations><image>" + "<box/>" * 100_001),
    "yolo-boxes": ("yolo", lambda: "0 0.5 0.5 0.1 0.1\n" * 100_001),
    "yaml-nesting": ("yaml", lambda: "names: " + "[" * DEEP),
    "yaml-aliases": ("yaml", lambda: "a: &a [x]\nnames: [" + "*a, " * 101 + "]"),
}


@pytest.mark.parametrize("case", PAST_LIMITS)
def test_contents_past_a_limit_are_refused(frcnn, tmp_path, case):
    kind, text = PAST_LIMITS[case]
    file = one_image(kind.replace("yaml", "yolo"), tmp_path)
    file = put(tmp_path / "data.yaml" if kind == "yaml" else file, text())
    frcnn.refuses("check", tmp_path, naming=[file, "limit"])
    file.unlink()


@every_format
def test_a_file_past_the_size_limit_is_refused(frcnn, tmp_path, kind):
    file = one_image(kind, tmp_path)
    with file.open("ab") as sparse:
        sparse.truncate(33 << 30)
    frcnn.refuses("check", tmp_path, naming=[file, "limit"])
    file.unlink()


@pytest.mark.parametrize(
    ("kind", "box"),
    [*((kind, (0.1, 0.25, 0.3, 0.5)) for kind in ("coco", "voc", "cvat")), ("coco", (0.85, 0.5, 0.3, 0.5))],
)
def test_shares_in_place_of_pixels_are_scaled(frcnn, tmp_path, kind, box):
    one_image(kind, tmp_path, ("cat", *box))
    checked = Checked(frcnn, tmp_path)
    assert checked.boxes() == near({"a.jpg": [("cat", 10 if box[0] < 0.5 else 70, 20, 30, 40)]})
    assert checked.kinds == {"relative_boxes": 1}


def test_shares_that_name_their_corners_are_never_moved(frcnn, tmp_path):
    one_image("voc", tmp_path / "near", ("cat", 0.72, 0.5, 0.3, 0.25))
    assert Checked(frcnn, tmp_path / "near").boxes() == near({"a.jpg": [("cat", 72, 40, 30, 20)]})
    file = one_image("voc", tmp_path / "far", ("cat", 0.85, 0.5, 0.3, 0.5))
    frcnn.refuses("check", tmp_path / "far", naming=[file, "corner or from the centre"])


def test_coco_shares_that_could_be_corners_or_centres_are_refused(frcnn, tmp_path):
    file = one_image("coco", tmp_path, ("cat", 0.5, 0.5, 0.2, 0.2))
    frcnn.refuses("check", tmp_path, naming=[file, "corner or from the centre"])
