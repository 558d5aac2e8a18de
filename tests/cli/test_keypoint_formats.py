"""Keypoints in COCO, YOLO and CVAT, and the skeleton that training takes from them."""

import json
import shutil
from xml.sax.saxutils import escape

import pytest
import yaml
from dataset_files import Checked, put, put_image
from point_files import KEYPOINTS

NAMES = ["left_ear", "right_ear", "nose"]
POSE = [20, 24, 2, 40, 28, 1, 0, 0, 0]  # in the box from (10, 20) to (50, 60)
ROW = "0 0.3 0.5 0.4 0.5"
SVG = '<line data-node-from="7" data-node-to="9"></line>' + "".join(
    f'<circle data-node-id="{7 + n}" data-label-name="{name}"></circle>' for n, name in enumerate(NAMES)
)
LABELS = f"<label><name>pose</name><type>skeleton</type><svg>{escape(SVG)}</svg></label>" + "".join(
    f"<label><name>{name}</name><type>points</type><parent>pose</parent></label>" for name in NAMES
)
POINTS = (
    '<points label="nose" outside="1" points="9,9"/><points label="right_ear" occluded="1" points="40,28"/>'
    '<points label="left_ear" outside="0" points="20,24"/>'
)
BOX = 'xtl="10" ytl="20" xbr="50" ybr="60"'


def coco(entries, categories=({"keypoints": NAMES, "skeleton": [[1, 3]]},)):
    images = [
        {"id": n, "file_name": f"{name}.png", "width": 100, "height": 80} for n, name in enumerate("ab")
    ]
    annotations = [
        {"image_id": n, "category_id": 1, "bbox": [10, 20, 40, 40]} | entry
        for n in (0, 1)
        for entry in entries
    ]
    classes = [{"id": n + 1, "name": ["cat", "dog", "ball"][n]} | each for n, each in enumerate(categories)]
    return {"train.json": json.dumps({"images": images, "annotations": annotations, "categories": classes})}


def yolo(row, **description):
    files = {"a.txt": row, "b.txt": row}
    return (
        files | {"data.yaml": yaml.dump({"train": ".", "names": ["cat"]} | description)}
        if description
        else files
    )


def cvat(shapes):
    images = "".join(f'<image name="{name}.png" width="100" height="80">{shapes}</image>' for name in "ab")
    meta = f"<meta><task><labels>{LABELS}</labels></task></meta>"
    return {"annotations.xml": f"<annotations>{meta}{images}</annotations>"}


def write(folder, files):
    for name in "ab":
        put_image(folder / f"{name}.png")
    for name, text in files.items():
        put(folder / name, text)
    return folder


def read(frcnn, folder, files, *keys):
    checked = Checked(frcnn, write(folder, files), KEYPOINTS, *keys, status=None)
    (file,) = checked.coco.values()
    return checked, file["annotations"], file["categories"]


@pytest.fixture
def trained(frcnn, tmp_path):
    def run(files, *keys, **options):
        data = write(tmp_path / "data", files)
        done = frcnn(
            "train",
            "tiny",
            KEYPOINTS,
            "train.steps=1",
            *keys,
            "--data",
            data,
            "--out",
            tmp_path / "run",
            **options,
        )
        return done.stderr if done.returncode else yaml.safe_load((tmp_path / "run/config.yaml").read_text())

    return run


@pytest.mark.parametrize(
    "files",
    [
        coco([{"keypoints": POSE}]),
        coco(
            [{"keypoints": [POSE[:3], POSE[3:6], [None, None, 0]]}],
            [{"keypoints": NAMES, "skeleton": [[0, 2], [5, 1]]}],
        ),
        coco([{"keypoints": [0.2, 0.3, 2, 0.4, 0.35, 1, 0, 0, 0]}]),
        yolo(
            f"{ROW} 0.2 0.3 2 0.4 0.35 1 0.9 0.9 0", kpt_shape=[3, 3], kpt_names={0: NAMES}, kpt_limbs=[0, 2]
        ),
        cvat(f'<skeleton label="pose" group_id="4">{POINTS}</skeleton><box label="cat" {BOX} group_id="4"/>'),
        coco(
            [{"keypoints": POSE}],
            [{"keypoints": [{"id": 1, "name": name} for name in NAMES], "skeleton": [[1, 3]]}],
        ),
        yolo(
            f"{ROW} 0.2 0.3 0.9 0.4 0.35 1 0 0 0.01",
            kpt_shape=[3, 3],
            kpt_names={"cat": NAMES},
            kpt_limbs=[0, 2],
        ),
    ],
    ids=[
        "coco",
        "coco in triples",
        "coco in shares",
        "yolo",
        "cvat",
        "coco with objects",
        "yolo with confidences",
    ],
)
def test_each_reader_gives_seen_hidden_and_unlabelled_points(frcnn, tmp_path, files):
    checked, (entry, _), (category,) = read(frcnn, tmp_path, files)
    assert entry["keypoints"] == pytest.approx(POSE) and entry["bbox"] == pytest.approx([10, 20, 40, 40])
    assert (category["name"], category["keypoints"], category["skeleton"]) == ("cat", NAMES, [[1, 3]])
    assert checked.report["keypoints"] == NAMES and not checked.said("invalid_keypoints")


def test_a_skeleton_alone_gets_a_box_and_needs_the_key(frcnn, tmp_path):
    checked, (entry, _), _ = read(frcnn, tmp_path, cvat(f'<skeleton label="pose">{POINTS}</skeleton>'))
    assert entry["bbox"] == [20, 22, 20, 8] and entry["keypoints"] == POSE and checked.classes == ["pose"]
    assert KEYPOINTS in frcnn("check", tmp_path, status=2).stdout


def test_a_skeleton_goes_to_the_shape_of_its_group_that_holds_it(frcnn, tmp_path):
    boxes = ['xtl="60" ytl="0" xbr="90" ybr="20"', 'xtl="0" ytl="0" xbr="99" ybr="70"', BOX]
    shapes = "".join(f'<box label="cat" {box} group_id="1"/>' for box in boxes)
    _, entries, _ = read(
        frcnn, tmp_path, cvat(f'{shapes}<skeleton label="pose" group_id="1">{POINTS}</skeleton>')
    )
    assert [entry["num_keypoints"] for entry in entries] == [0, 0, 2] * 2


def test_skeletons_in_the_tracks_of_a_video(frcnn, tmp_path):
    size = "<original_size><width>100</width><height>80</height></original_size>"
    tracks = f'<track label="pose" group_id="1"><skeleton frame="0">{POINTS}</skeleton></track>'
    tracks += f'<track label="cat" group_id="1"><box frame="0" {BOX}/></track>'
    put_image(tmp_path / "frame_000000.png")
    put(
        tmp_path / "annotations.xml",
        f"<annotations><meta><task><labels>{LABELS}</labels>{size}</task></meta>{tracks}</annotations>",
    )
    ((entry,),) = (
        file["annotations"] for file in Checked(frcnn, tmp_path, KEYPOINTS, status=None).coco.values()
    )
    assert entry["keypoints"] == POSE and entry["bbox"] == [10, 20, 40, 40]


def test_eight_values_are_what_the_description_and_the_key_say(frcnn, trained, tmp_path):
    row = f"{ROW} 0.2 0.3 0.4 0.35"
    _, (entry, _), _ = read(frcnn, tmp_path / "pose", yolo(row, kpt_shape=[2, 2]))
    assert entry["keypoints"] == pytest.approx([20, 24, 2, 40, 28, 2]) and "segmentation" not in entry
    for key, count in [("model.masks=true", "masks"), ("model.rotated=true", "rotated_boxes")]:
        checked = Checked(frcnn, write(tmp_path / count, yolo(row)), key)
        assert checked.report["splits"]["all"][count] == 2 and "polygon_rows" not in checked.kinds
    assert "kpt_shape" in Checked(frcnn, tmp_path / "masks").said("polygon_rows")
    assert "a polygon, a rotated box or a box with keypoints" in trained(yolo(row), status=2)


@pytest.mark.parametrize(
    ("description", "message"),
    [
        ({"kpt_shape": [3, 3]}, "needs 9"),
        ({"kpt_shape": [1, 3]}, "needs 3"),
        ({"kpt_shape": [2, 4]}, "2 or 3"),
        ({"kpt_shape": [2, 3], "flip_idx": [1, 1]}, "not back"),
        ({"kpt_shape": [2, 3], "kpt_names": {0: ["a"]}}, "1 entries"),
    ],
)
def test_a_description_that_does_not_fit_is_refused(trained, description, message):
    assert message in trained(yolo(f"{ROW} 0.2 0.3 2 0.4 0.35 2", **description), status=2)


@pytest.mark.parametrize(
    ("keypoints", "message"),
    [
        (POSE[:6], "has 2 keypoints"),
        (POSE[:8], "8 numbers"),
        ([20, 24, 40] * 3, "visibility 40"),
        ([None, 3, 2, *POSE[3:]], "a keypoint at"),
        ([900, 900, 2] * 3, "far from"),
    ],
)
def test_broken_keypoints_leave_the_box(frcnn, tmp_path, keypoints, message):
    checked, entries, _ = read(frcnn, tmp_path, coco([{"keypoints": keypoints}, {"keypoints": POSE}]))
    assert (
        message in checked.said("invalid_keypoints")
        and [entry["num_keypoints"] for entry in entries] == [0, 2] * 2
    )


def test_classes_have_their_own_points_or_none(trained):
    entries = [
        {"keypoints": [20, 24, 2] * 3},
        {"category_id": 2, "keypoints": [30, 30, 2] * 2},
        {"category_id": 3},
    ]
    config = trained(coco(entries, [{"keypoints": NAMES}, {"keypoints": ["tail", "nose"]}, {}]))
    skeleton = config["model"]["skeleton"]
    assert skeleton["names"] == [*NAMES, "tail"] and skeleton["flip"] == [1, 0, 2, 3]
    assert (
        skeleton["classes"] == {"cat": "0 1 2", "dog": "2 3", "ball": ""}
        and config["augment"]["horizontal_flip"] == 0.5
    )


@pytest.mark.parametrize(
    ("description", "keys", "flip"),
    [({}, [], []), ({"flip_idx": [1, 0]}, [], [1, 0]), ({}, ["model.skeleton.names=[right,left]"], [1, 0])],
)
def test_images_are_flipped_only_where_the_pairs_are_known(trained, description, keys, flip):
    config = trained(yolo(f"{ROW} 0.2 0.3 2 0.4 0.35 2", kpt_shape=[2, 3], **description), *keys)
    assert config["model"]["skeleton"]["flip"] == flip and config["augment"]["horizontal_flip"] == (
        0.5 if flip else 0
    )


def test_a_flip_that_is_asked_for_needs_the_pairs(trained):
    files = yolo(f"{ROW} 0.2 0.3 2 0.4 0.35 2", kpt_shape=[2, 3])
    assert "model.skeleton.flip" in trained(files, "augment.horizontal_flip=0.5", status=2)
    assert "3 values" in trained(files, "model.skeleton.flip=[0,1,2]", status=2)


def test_cocos_own_download_gives_its_file_of_keypoints(frcnn, tmp_path):
    files = {
        "instances_train.json": coco([{}], [{}])["train.json"],
        "person_keypoints_train.json": coco([{"keypoints": POSE}])["train.json"],
    }
    assert read(frcnn, tmp_path, files)[1][0]["keypoints"] == POSE
    assert Checked(frcnn, tmp_path).report["keypoints"] == []


def test_joined_datasets_are_aligned_by_name(frcnn, tmp_path):
    other = write(
        tmp_path / "other",
        coco([{"keypoints": [*POSE[6:], *POSE[3:6], *POSE[:3]]}], [{"keypoints": NAMES[::-1]}]),
    )
    checked = Checked(
        frcnn, write(tmp_path / "first", coco([{"keypoints": POSE}])), KEYPOINTS, "--data", other, status=None
    )
    assert [entry["keypoints"] for entry in checked.coco["train"]["annotations"]] == [POSE] * 4


def test_numbered_points_that_are_joined_take_the_names_unless_they_flip_otherwise(frcnn, tmp_path):
    named, row = write(tmp_path / "named", coco([{"keypoints": POSE}])), f"{ROW} 0.2 0.3 2 0.4 0.35 1 0 0 0"
    numbered = write(tmp_path / "numbered", yolo(row, kpt_shape=[3, 3]))
    checked = Checked(frcnn, numbered, KEYPOINTS, "--data", named, status=None)
    assert checked.report["keypoints"] == NAMES and "in that order" in checked.said("unnamed_keypoints")
    write(numbered, yolo(row, kpt_shape=[3, 3], flip_idx=[0, 1, 2]))
    frcnn.refuses("check", named, KEYPOINTS, "--data", numbered, naming=["left_ear", "flip"])


def test_empty_keys_and_numbered_starting_weights_leave_the_skeleton_to_the_data(trained, tmp_path):
    trained(yolo(f"{ROW} 0.2 0.3 2 0.4 0.35 1 0.3 0.4 2", kpt_shape=[3, 3], flip_idx=[0, 1, 2]))
    start = (tmp_path / "run").rename(tmp_path / "start") / "last.safetensors"
    shutil.rmtree(tmp_path / "data")
    keys = [f"model.weights={start}", "model.skeleton.limbs=[]", "model.skeleton.classes={}"]
    skeleton = trained(coco([{"keypoints": POSE}]), *keys)["model"]["skeleton"]
    assert skeleton == {
        "names": NAMES,
        "limbs": [0, 2],
        "flip": [1, 0, 2],
        "sigmas": [],
        "classes": {"cat": "0 1"},
    }


def test_points_go_with_their_class_and_are_not_dropped_in_silence(frcnn, trained, tmp_path):
    entries = [{"keypoints": [20, 24, 2] * 3}, {"category_id": 2, "keypoints": [30, 30, 2] * 2}]
    config = trained(coco(entries, [{"keypoints": NAMES}, {"keypoints": ["p1", "p2"]}]), "data.classes=[cat]")
    assert config["model"]["skeleton"]["names"] == NAMES and config["augment"]["horizontal_flip"] == 0.5
    assert "unmatched" not in frcnn("eval", tmp_path / "run/last.safetensors").stderr
    other = write(tmp_path / "other", coco(entries[:1], [{"keypoints": ["LeftEar", *NAMES[1:]]}]))
    assert "LeftEar are not used" in frcnn("eval", tmp_path / "run/last.safetensors", "--data", other).stderr
