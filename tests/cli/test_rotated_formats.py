"""Every reader's rotated boxes, against one drawing."""

import json

import numpy as np
import pytest
from dataset_files import Checked, put, put_image
from PIL import Image
from point_files import ROTATED, rotated_iou

# A bar of 50 x 20 about (50, 40), turned clockwise by atan(3 / 4): it falls to the right.
DEGREES, RADIANS = 36.8699, 0.643501
CORNERS = [36, 17, 76, 47, 64, 63, 24, 33]
# The middle of each 4 x 4 pixels, from (20, 12) to (80, 68).
DRAWING = """
...............
...............
...###.........
..#####........
..######.......
.#########.....
...########....
....########...
.....#########.
.......######..
........#####..
.........###...
...............
...............
"""
POINTS = np.reshape(CORNERS, (4, 2)).tolist()


def coco(**entry):
    image = {"id": 1, "file_name": "a.png", "width": 100, "height": 80}
    annotation = {"id": 1, "image_id": 1, "category_id": 1} | entry
    return {
        "train.json": json.dumps(
            {"images": [image], "annotations": [annotation], "categories": [{"id": 1, "name": "bar"}]}
        )
    }


def cvat(shape):
    image = f'<image name="a.png" width="100" height="80">{shape}</image>'
    return {"annotations.xml": f"<annotations>{image}</annotations>"}


def voc(shape):
    size = "<size><width>100</width><height>80</height></size>"
    return {"a.xml": f"<annotation>{size}<object><name>bar</name>{shape}</object></annotation>"}


def labelme(kind):
    shape = {"label": "bar", "shape_type": kind, "points": POINTS}
    return {
        "a.json": json.dumps({"imagePath": "a.png", "imageWidth": 100, "imageHeight": 80, "shapes": [shape]})
    }


def words(values):
    return " ".join(map(str, np.ravel(values)))


ROBNDBOX = f"<robndbox><cx>50</cx><cy>40</cy><w>50</w><h>20</h><angle>{RADIANS}</angle></robndbox>"
BNDBOX = "<bndbox><xmin>24</xmin><ymin>17</ymin><xmax>76</xmax><ymax>63</ymax></bndbox>"
FILES = {
    "yolo obb": {"a.txt": "0 " + words(np.divide(POINTS, [100, 80])), "classes.txt": "bar"},
    "dota": {"labelTxt/a.txt": f"imagesource:GoogleEarth\r\ngsd:0.1\r\n{words(CORNERS)} bar 0\r\n"},
    "dota, anticlockwise, from Roboflow": {
        "labelTxt/a.txt": f"{words(POINTS[::-1])} bar",
        "data.yaml": "train: images\nnames: [bar]",
    },
    "cvat": cvat(f'<box label="bar" xtl="25" ytl="30" xbr="75" ybr="50" rotation="{DEGREES}"/>'),
    "cvat, a quarter more": cvat(
        f'<box label="bar" xtl="40" ytl="15" xbr="60" ybr="65" rotation="{DEGREES + 270}"/>'
    ),
    "cvat polygon": cvat('<polygon label="bar" points="36,17;76,47;64,63;50,45;24,33"/>'),
    "coco from cvat": coco(bbox=[25, 30, 50, 20], segmentation=[], attributes={"rotation": DEGREES}),
    "coco from detectron2": coco(bbox=[50, 40, 50, 20, -DEGREES], bbox_mode=4),
    "coco polygon": coco(bbox=[24, 17, 52, 46], segmentation=[CORNERS]),
    "voc": voc(f"<type>robndbox</type>{ROBNDBOX}"),
    "voc with its bounds": voc(BNDBOX + ROBNDBOX),
    "voc corners": voc(
        "<bndbox>"
        + "".join(f"<x{n}>{x}</x{n}><y{n}>{y}</y{n}>" for n, (x, y) in enumerate(POINTS))
        + "</bndbox>"
    ),
    "labelme": labelme("oriented_rectangle"),
    "labelme polygon": labelme("polygon"),
    "csv": {"train.csv": f"filename,class,xmin,ymin,xmax,ymax,rotation\na.png,bar,25,30,75,50,{DEGREES}\n"},
}


def write(folder, files):
    put_image(folder / ("images/a.png" if "labelTxt/a.txt" in files else "a.png"))
    for name, text in files.items():
        put(folder / name, text)
    return folder


def test_the_drawing_is_of_the_corners():
    along, across = np.array([0.8, 0.6]), np.array([-0.6, 0.8])
    cells = np.stack(np.meshgrid(np.arange(22, 80, 4), np.arange(14, 68, 4)), 2) - [50, 40]
    is_inside = (abs(cells @ along) <= 25.01) & (abs(cells @ across) <= 10.01)
    assert ["".join(".#"[cell] for cell in row) for row in is_inside.tolist()] == DRAWING.split()
    assert (abs(np.subtract(POINTS, [50, 40]) @ np.array([along, across]).T).round(6) == [25, 10]).all()


@pytest.mark.parametrize("name", FILES)
def test_each_reader_gives_the_bar(frcnn, tmp_path, name):
    data = write(tmp_path / "data", FILES[name])
    checked = Checked(frcnn, data, ROTATED, "--draw", tmp_path / "drawn", status=None)
    ((entry,),) = (file["annotations"] for file in checked.coco.values())
    assert entry["bbox"] == pytest.approx([24, 17, 52, 46], abs=1e-3) and checked.classes == ["bar"]
    assert [split["rotated_boxes"] for split in checked.report["splits"].values()] == [1]
    assert "shape_as_box" not in checked.kinds

    found = {"image_id": entry["image_id"], "category_id": 1, "score": 1, "corners": POINTS}
    scores = frcnn.json(
        "score", put(tmp_path / "found.json", json.dumps([found])), "--data", data, "--iou", "rotated"
    )
    assert scores["AP"] == pytest.approx(1)

    (drawn,) = (np.asarray(Image.open(file), int) for file in (tmp_path / "drawn").iterdir())
    is_drawn = abs(drawn - drawn[0, 0]).sum(2) > 60
    assert is_drawn[31:34, 55:58].any() and not is_drawn[15:22, 66:80].any()


def test_a_rotated_box_is_written_as_its_corners(frcnn, tmp_path):
    checked = Checked(frcnn, write(tmp_path, FILES["voc"]), status=None)
    ((entry,),) = (file["annotations"] for file in checked.coco.values())
    assert rotated_iou(entry["segmentation"], CORNERS) > 0.9999 and ROTATED in checked.said("shape_as_box")


def test_dota_has_splits_flags_and_names_with_spaces(frcnn, tmp_path):
    for split in ("train", "val"):
        put_image(tmp_path / f"{split}/images/{split}1.png")
        put_image(tmp_path / f"{split}/images/{split}2.png")
        put(
            tmp_path / f"{split}/labelTxt/{split}1.txt",
            f"{words(CORNERS)} small vehicle 0\n\n{words(CORNERS)}\tship\t2\n",
        )
        put(tmp_path / f"{split}/labelTxt/{split}2.txt", "")
    checked = Checked(frcnn, tmp_path, ROTATED)
    assert checked.report["format"] == "dota" and checked.classes == ["ship", "small vehicle"]
    assert (
        checked.counts == {"train": (2, 2), "val": (2, 2)}
        and checked.report["splits"]["val"]["ignored_boxes"] == 1
    )
    put(tmp_path / "val/labelTxt/val2.txt", f"{words(CORNERS)} ship 0\n1 2 3 4 ship 0")
    frcnn.refuses(
        "train", "tiny", ROTATED, "--data", tmp_path, "--out", tmp_path / "run", naming=["val2.txt", "line 2"]
    )


@pytest.mark.parametrize(
    ("files", "naming"),
    [
        ({"a.txt": "0 0.5 0.5 0.5 0.25 0.64"}, ["line 1", "angle", "four corners"]),
        ({"a.txt": "0 0.5 0.5 0.5 0.25"}, ["no rotated boxes"]),
    ],
)
def test_what_gives_no_sure_angle_is_refused(frcnn, tmp_path, files, naming):
    data = write(tmp_path / "data", files)
    put_image(data / "b.png")
    put(data / "b.txt", files["a.txt"])
    frcnn.refuses("train", "tiny", ROTATED, "--data", data, "--out", tmp_path / "run", naming=naming)


def test_a_flat_polygon_leaves_the_upright_box(frcnn, tmp_path):
    files = coco(bbox=[10, 10, 20, 20], segmentation=[[10, 10, 20, 20, 30, 30]])
    assert "flat" in Checked(frcnn, write(tmp_path, files), ROTATED, status=None).said("invalid_box")


def test_dotas_download_has_upright_boxes_and_other_versions_beside_its_labels(frcnn, tmp_path):
    def add(folder, row):
        for name in ("train", "val"):
            put_image(tmp_path / f"{name}/images/{name}1.png")
            put(tmp_path / f"{name}/{folder.format(name)}/{name}1.txt", f"gsd:0.1\n{row}\n")

    add("labelTxt-v1.0/labelTxt", f"{words(CORNERS)} old 0")
    add("labelTxt-v1.0/{}_Task2_gt/reclabelTxt", "24 17 76 17 76 63 24 63 upright 0")
    checked = Checked(frcnn, tmp_path, ROTATED)
    assert checked.classes == ["old"] and checked.counts == {"train": (1, 1), "val": (1, 1)}
    add("labelTxt-v1.5/DOTA-v1.5_{}", f"{words(CORNERS)} new 0")
    add("labelTxt-v1.5/DOTA-v1.5_{}_hbb", "24 17 76 17 76 63 24 63 upright 0")
    frcnn.refuses("check", tmp_path, naming=["v1.0", "v1.5", "data.train"])
    checked = Checked(
        frcnn, tmp_path, ROTATED, "data.train=train/labelTxt-v1.5", "data.val=val/labelTxt-v1.5"
    )
    assert checked.classes == ["new"] and checked.counts == {"train": (1, 1), "val": (1, 1)}
