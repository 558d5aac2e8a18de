"""Training with keypoints and rotated boxes, and what a run says of them."""

import json

import numpy as np
import pytest
import torch
from mask_files import MASKS
from mosaics import iou
from point_files import KEYPOINTS, ROTATED, assert_poses_as_pycocotools, rotated_iou
from safetensors.torch import load_file
from test_distributed import MOMENTUM, SGD
from test_mask_training import changed_copy, train  # noqa: F401

HEATMAPS = "roi_heads.keypoint_predictor.kps_score_lowres.weight"
MOMENTS = "roi_heads.rotated_predictor.weight"
ALL_HEADS = [MASKS, KEYPOINTS, ROTATED]


def with_names(shapes, folder, names, order):
    """A copy whose triangles have their points in `order`, under `names`."""

    def reorder(annotations):
        for entry in (entry for entry in annotations if "keypoints" in entry):
            entry["keypoints"] = np.reshape(entry["keypoints"], (3, 3))[order].ravel().tolist()

    for file in (changed_copy(shapes, folder, reorder) / "annotations").iterdir():
        coco = json.loads(file.read_text())
        coco["categories"][2] |= {"keypoints": names, "skeleton": []}
        file.write_text(json.dumps(coco))
    return folder


def test_masks_and_keypoints_are_learnt_together(frcnn, pose_run, shapes, tmp_path):
    model, results = pose_run / "best.safetensors", tmp_path / "results.json"
    scores = frcnn.json("eval", model, "--save-results", results)
    poses = scores["keypoints"]
    assert poses["AP"] > 0.6 and scores["masks"]["AP"] > 0.5 and poses["per_class"]["ring"]["AP"] is None
    assert (
        poses["precision"] > 0.8
        and frcnn.json("score", results, "--data", shapes, "--iou", "keypoints") == poses
    )
    assert frcnn.json("eval", model, "--gpus", 2, "--device", "cpu")["keypoints"] == poses

    def as_pycocotools_needs_it(annotations):
        annotations[:] = [entry for entry in annotations if "keypoints" in entry]

    truth = (
        changed_copy(shapes, tmp_path / "data", as_pycocotools_needs_it) / "annotations/instances_val.json"
    )
    assert_poses_as_pycocotools(poses, truth, results, [0.05] * 3)

    info, (run,) = frcnn.json("info", model), frcnn.json("compare", pose_run)["runs"]
    assert info["keypoints"] == ["top", "left", "right"] and info["best_AP"] == poses["AP"]
    assert (
        run["best"]["keypoints_AP"] == pytest.approx(poses["AP"])
        and "keypoint AP" in frcnn("compare", pose_run).stdout
    )
    report = (pose_run / "report.html").read_text()
    assert "<h2>Keypoints</h2>" in report and "keypoint_loss" in report


def test_keypoints_are_matched_to_the_models_by_name(frcnn, pose_run, shapes, tmp_path):
    model, results = pose_run / "best.safetensors", tmp_path / "results.json"
    data = with_names(shapes, tmp_path / "data", ["right", "top", "left"], [2, 0, 1])
    ap = frcnn.json("eval", model, "--data", data, "--save-results", results)["keypoints"]["AP"]
    assert (
        ap
        == frcnn.json("info", model)["best_AP"]
        == frcnn.json("score", results, "--data", data, "--iou", "keypoints")["AP"]
    )
    data = with_names(shapes, data, ["a", "b", "c"], [0, 1, 2])
    frcnn.refuses("eval", model, "--data", data, naming=["a, b, c", "top, left, right"])


def test_rows_of_slanted_bars_are_learnt_and_nms_goes_by_their_rotated_iou(
    frcnn, rotated_run, bars, tmp_path
):
    model, results = rotated_run / "best.safetensors", tmp_path / "results.json"
    scores = frcnn.json("eval", model, "--save-results", results)
    assert scores["rotated"]["AP50"] > 0.7 and frcnn.json("info", model)["best_AP"] == scores["rotated"]["AP"]
    assert frcnn.json("score", results, "--data", bars, "--iou", "rotated")["AP"] == pytest.approx(
        scores["rotated"]["AP"]
    )
    assert "<h2>Rotated boxes</h2>" in (rotated_run / "report.html").read_text()

    photos = sorted(bars.glob("images/val/*.jpg"))[:8]
    keys = ["test.nms_iou=1", "test.max_detections=1000"]
    ours, candidates = (
        frcnn.json("predict", model, *photos, *more, "--min-score", 0.1) for more in ([], keys)
    )
    neighbours = 0
    for row, unsuppressed in zip(ours, candidates, strict=True):
        kept = []
        for found in unsuppressed["detections"]:
            rivals = [other for other in kept if other["label"] == found["label"]]
            if all(rotated_iou(found["corners"], other["corners"]) <= 0.5 for other in rivals):
                kept.append(found)
                neighbours += any(iou(found["box"], other["box"]) > 0.5 for other in rivals)
        assert row["detections"] == kept
    assert neighbours > 10, "an upright NMS would have lost these"


@pytest.mark.parametrize(
    "more", [[], ["model.box_stages=2", "augment.mosaic=0.5", "augment.rotation=0.5", "input.tile=96"]]
)
def test_it_resumes_to_the_same_bits(train, tmp_path, more):  # noqa: F811
    keys = [*ALL_HEADS, "train.decay=constant", "train.warmup_steps=0", *more]
    train("whole", *keys, "train.steps=6", "data.workers=3")
    train("parts", *keys, "train.steps=3")
    train("parts", "train.steps=6", "--resume")
    whole, parts = (load_file(tmp_path / name / "last.safetensors") for name in ("whole", "parts"))
    assert whole.keys() == parts.keys() and all(torch.equal(whole[key], parts[key]) for key in whole)


def test_it_refuses_to_resume_on_other_keypoints(train, shapes, tmp_path):  # noqa: F811
    names = ["top", "left", "right"]
    data = with_names(shapes, tmp_path / "data", names, [0, 1, 2])
    train("run", KEYPOINTS, "train.steps=1", data=data)
    with_names(shapes, data, names, [0, 2, 1])
    assert "shapes of the dataset" in train("run", "train.steps=2", "--resume", data=data, status=2).stderr


def test_ranks_and_passes_give_the_gradient_of_one_process(train, tmp_path):  # noqa: F811
    ways = {"one": [], "ranks": ["--gpus", 2], "passes": ["train.accumulate=4"]}
    for name, words in ways.items():
        train(name, KEYPOINTS, ROTATED, *SGD, "train.steps=1", *words)
    one, *others = (load_file(tmp_path / name / "last.safetensors") for name in ways)
    assert one[MOMENTUM + HEATMAPS].any() and one[MOMENTUM + MOMENTS].any()
    for other in others:
        for name in (name for name in one if name.startswith(MOMENTUM)):
            assert (other[name] - one[name]).norm() <= 1e-3 * one[name].norm(), name


def test_fine_tuning_keeps_the_points_that_it_knows(train, pose_run, rotated_run, shapes, bars, tmp_path):  # noqa: F811
    def weights(name, run, *keys, **options):
        train(
            name, f"model.weights={run / 'best.safetensors'}", "train.steps=1", "train.lr=0", *keys, **options
        )
        return load_file(tmp_path / name / "last.safetensors")

    source = load_file(pose_run / "best.safetensors")[HEATMAPS]
    assert torch.equal(weights("same", pose_run)[HEATMAPS], source)
    other = weights("other", pose_run, data=with_names(shapes, tmp_path / "data", ["apex", "left"], [0, 1]))[
        HEATMAPS
    ]
    assert (
        other.shape[1] == 2
        and torch.equal(other[:, 1], source[:, 1])
        and not torch.equal(other[:, 0], source[:, 0])
    )
    assert HEATMAPS not in weights("without", pose_run, data=bars)
    assert {HEATMAPS, MOMENTS} <= weights("added", rotated_run, KEYPOINTS).keys()
    assert MOMENTS not in weights("dropped", rotated_run, "model.rotated=false")
