"""Keypoints and corners from `predict`, in its files, in Python and in ONNX."""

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
from PIL import Image
from point_files import KEYPOINTS, ROTATED, rotated_iou

BELOW_HALVED_SCORES = ["--min-score", 0.3]  # An untrained rotated head halves the scores.


@pytest.fixture(scope="module")
def models(frcnn, pose_run, rotated_run, shapes, made_once):
    """By the field that each adds. `both` has every head, and its rotated one is as it began."""

    def derived(name, *keys):
        call = [
            "train",
            "tiny",
            f"model.weights={pose_run / 'best.safetensors'}",
            "train.steps=1",
            "train.lr=0",
            *keys,
        ]
        return made_once(name, lambda out: frcnn(*call, "--data", shapes, "--out", out)) / "last.safetensors"

    return {
        "keypoints": derived("only_poses", "model.masks=false"),
        "corners": rotated_run / "best.safetensors",
        "both": derived("all_heads", ROTATED),
    }


@pytest.fixture(scope="module")
def photos(shapes, bars):
    by_field = {"keypoints": shapes, "corners": bars, "both": shapes}
    return {field: sorted(data.glob("images/val/*.jpg"))[:8] for field, data in by_field.items()}


def points_of(row, field):
    return np.array([found[field] for found in row["detections"]])


def assert_same_points(found, expected):
    """To 0.05 px and 1e-3 in score, in any order of the detections."""
    assert found.shape == expected.shape
    is_close = (abs(found[:, None] - expected[None]) <= [0.05, 0.05, 1e-3][: found.shape[-1]]).all((2, 3))
    assert is_close.any(0).all() and is_close.any(1).all()


def test_rows_and_the_table_hold_the_same_points(frcnn, models, photos, tmp_path):
    rows = frcnn.json(
        "predict", models["both"], *photos["both"], *BELOW_HALVED_SCORES, "--csv", tmp_path / "found.csv"
    )
    with (tmp_path / "found.csv").open() as file:
        pairs = list(
            zip((found for row in rows for found in row["detections"]), csv.DictReader(file), strict=True)
        )
    assert {found["label"] for found, _ in pairs} == {"rectangle", "ring", "triangle"}
    for found, line in pairs:
        cells = [line[f"{name}_{part}"] for name in ("top", "left", "right") for part in ("x", "y", "score")]
        assert (found["label"] == "triangle") == all(cells) == np.any(found["keypoints"])
        assert [float(cell or 0) for cell in cells] == pytest.approx(np.ravel(found["keypoints"]))
        corners = [[float(line[f"corner{n}_{axis}"]) for axis in "xy"] for n in (1, 2, 3, 4)]
        np.testing.assert_allclose(corners, found["corners"], atol=1e-4)
        (across, down), (back, up) = np.diff(corners, axis=0)[:2]
        assert across * up - down * back > 0 and across >= abs(down)


@pytest.mark.parametrize(
    ("model", "kind"),
    [
        *(("corners", kind) for kind in ("coco", "yolo", "cvat", "voc")),
        *(("keypoints", kind) for kind in ("coco", "yolo", "cvat")),
        ("both", "coco"),
        ("both", "cvat"),
    ],
)
def test_labels_read_back_as_the_points(frcnn, models, photos, tmp_path, model, kind):
    images = tmp_path / "images"
    images.mkdir()
    for photo in photos[model]:
        shutil.copy(photo, images)
    call = ["predict", models[model], images, "--labels", tmp_path / "labels", "--format", kind]
    # The unreadable image leaves the job open, so the second call takes the points from its journal.
    (images / "z.jpg").write_text("broken")
    frcnn(*call, status=2)
    (images / "z.jpg").unlink()
    detections = [found for row in frcnn.json(*call) for found in row["detections"]]
    checked = Checked(frcnn, tmp_path / "labels", ROTATED if model == "corners" else KEYPOINTS)
    (coco,) = checked.coco.values()
    assert checked.kinds.keys() <= {"box_past_edge"} and len(detections) > 8
    for found, entry in zip(detections, coco["annotations"], strict=True):
        if model == "corners":
            assert rotated_iou(found["corners"], entry["segmentation"]) > 0.998
            continue
        read, image = np.reshape(entry["keypoints"], (3, 3)), coco["images"][entry["image_id"] - 1]
        for (x, y, score), point in zip(found["keypoints"], read, strict=True):
            is_seen = score > 0 and 0 <= x <= image["width"] and 0 <= y <= image["height"]
            assert point == pytest.approx([x, y, 2] if is_seen else [0, 0, 0], abs=2e-3)
        assert coco["categories"][2]["skeleton"] == [[1, 2], [2, 3], [3, 1]]


@pytest.mark.parametrize(("model", "kind"), [("keypoints", "voc"), ("both", "yolo")])
def test_a_format_that_would_lose_the_keypoints_is_refused(frcnn, models, photos, tmp_path, model, kind):
    frcnn.refuses(
        "predict",
        models[model],
        photos[model][0],
        "--labels",
        tmp_path / "labels",
        "--format",
        kind,
        naming=[kind, "keypoints"],
    )
    assert not (tmp_path / "labels").exists()


def test_crops_are_cut_out_upright(frcnn, models, photos, tmp_path):
    photo = photos["corners"][0]
    (row,) = frcnn.json("predict", models["corners"], photo, "--crops", tmp_path)
    assert len(row["detections"]) > 3
    for number, found in enumerate(row["detections"], 1):
        crop, (a, b, c, d) = (
            Image.open(tmp_path / f"{found['label']}/{photo.stem}_{number}.jpg"),
            np.array(found["corners"]),
        )
        assert crop.size == pytest.approx([np.hypot(*b - a), np.hypot(*c - b)], abs=1)
        wanted = Image.open(photo).transform(
            crop.size, Image.QUAD, np.ravel([a, d, c, b]).tolist(), Image.BILINEAR
        )
        assert abs(np.subtract(crop.convert("L"), wanted.convert("L"), dtype=float)).mean() < 4


@pytest.mark.parametrize("field", ["keypoints", "corners"])
def test_python_gives_the_programs_points_and_drawing(models, photos, tmp_path, field):
    detector = package.Model(models[field], "cpu")
    photo = next(photo for photo in photos[field] if getattr(detector.predict(photo), field).any())
    Image.open(photo).save(tmp_path / "a.png")
    command = [sys.executable, "-m", "frcnn", "predict", models[field], "a.png", "--draw", "drawn", "--json"]
    (row,) = json.loads(subprocess.check_output(command, cwd=tmp_path))
    found, drawn = detector.predict(tmp_path / "a.png"), np.asarray(Image.open(tmp_path / "drawn/a.png"), int)
    np.testing.assert_allclose(getattr(found[::-1], field), points_of(row, field)[::-1], atol=1e-4)
    assert (found.draw() != drawn).mean() < 1e-3 and getattr(
        found, "corners" if field == "keypoints" else "keypoints"
    ) is None
    assert detector.keypoint_names == (["top", "left", "right"] if field == "keypoints" else [])
    assert getattr(detector.predict(np.zeros((50, 60, 3), np.uint8)), field).shape == (
        0,
        *getattr(found, field).shape[1:],
    )
    setattr(found, field, getattr(found, field) * np.nan)
    assert (found.draw() != drawn).mean() > 1e-3
    setattr(found, field, getattr(found, field)[:, :1])
    with pytest.raises(package.InputError, match=field):
        found.draw()


@pytest.mark.parametrize("size", [[], ["--size", "150x200", "--batch", "2"]])
@pytest.mark.parametrize(
    ("model", "keys"),
    [
        ("both", []),
        ("corners", []),
        (
            "corners",
            [
                "test.voting_iou=0.6",
                "test.nms_across_classes=true",
                "test.min_score=0.002",
                "test.max_detections=20",
            ],
        ),
    ],
)
def test_onnx_runtime_and_openvino_give_predicts_points(frcnn, models, photos, tmp_path, size, model, keys):
    photo = max(photos[model], key=lambda path: path.stat().st_size)
    images = [np.asarray(Image.open(photo).resize((200, 150))), np.zeros((150, 200, 3), np.uint8)]
    for number, image in enumerate(images):
        Image.fromarray(image).save(tmp_path / f"{number}.png")
    keys = [*keys, "--min-score", 0.1]
    rows = frcnn.json("predict", models[model], tmp_path / "0.png", tmp_path / "1.png", *keys)
    frcnn("export", models[model], *keys, *size, "--out", tmp_path / "m.onnx")
    session = open_onnx(tmp_path / "m.onnx")
    compiled = openvino.Core().compile_model(tmp_path / "m.onnx", "CPU", {"INFERENCE_PRECISION_HINT": "f32"})
    names = [output.name for output in session.get_outputs()]
    assert len(rows[0]["detections"]) > 2
    for run in (lambda x: session.run(None, {"image": x}), lambda x: compiled({"image": x}).to_tuple()):
        results = (
            zip(*run(np.float32(images).transpose(0, 3, 1, 2)), strict=True) if size else map(run, images)
        )
        for result, row in zip(results, rows, strict=True):
            outputs, count = dict(zip(names, result, strict=True)), len(row["detections"])
            assert np.ravel(outputs["count"])[0] == count
            outputs["box"] = outputs["boxes"].reshape(-1, 2, 2)
            for field in {"box", "keypoints", "corners"} & outputs.keys():
                assert not outputs[field][count:].any()
                assert_same_points(
                    outputs[field][:count], points_of(row, field).reshape(outputs[field][:count].shape)
                )


@pytest.mark.parametrize("field", ["keypoints", "corners"])
def test_tiles_place_the_points_and_the_example_gives_the_same(
    frcnn, example, models, photos, tmp_path, field
):
    parts = [np.asarray(Image.open(photo).resize((192, 192))) for photo in photos[field][:6]]
    image = np.vstack([np.hstack(parts[:3]), np.hstack(parts[3:])])
    Image.fromarray(image).save(tmp_path / "large.png")
    (row,) = frcnn.json(
        "predict", models[field], tmp_path / "large.png", "input.tile=192", "--min-score", 0.4
    )
    points, boxes = points_of(row, field), points_of(row, "box")
    has_points = points.any((1, 2))
    centres, boxes = points[has_points, :, :2].mean(1), boxes[has_points]
    # A doubtful detection's keypoints may lie anywhere that the head looks, which includes its margin.
    is_doubtful = (points_of(row, "score")[has_points, None] < 0.9) & (field == "keypoints")
    margins = is_doubtful * 0.1 * (boxes[:, 2:] - boxes[:, :2])
    assert (~is_doubtful).sum() > 3
    assert ((boxes[:, :2] - margins < centres) & (centres < boxes[:, 2:] + margins)).all()

    frcnn("export", models[field], "input.tile=192", "--out", tmp_path / "m.onnx")
    rows, _ = example.detect(open_onnx(tmp_path / "m.onnx"), image)
    assert_same_points(
        rows[rows[:, 4] >= 0.4, 6:].reshape(len(points), -1, 3)[..., : points.shape[-1]], points
    )


def test_the_frames_of_a_video_have_points(frcnn, models, photos, tmp_path):
    frames = [Image.open(photo).resize((160, 128)) for photo in photos["both"][:2]]
    frames[0].save(tmp_path / "clip.gif", save_all=True, append_images=frames[1:], duration=100)
    call = ["predict", models["both"], tmp_path / "clip.gif", "--jsonl", "--draw", tmp_path / "drawn"]
    rows = [json.loads(line) for line in frcnn(*call, *BELOW_HALVED_SCORES).stdout.splitlines()]
    assert [(points_of(row, "keypoints").shape[1:], points_of(row, "corners").shape[1:]) for row in rows] == [
        ((3, 3), (4, 2))
    ] * 2
    assert (tmp_path / "drawn/clip.mp4").exists()
