"""Training with masks, and what a run says of them."""

import json
import shutil

import pytest
import torch
from mask_files import MASKS
from safetensors.torch import load_file
from test_distributed import MOMENTUM, SGD
from test_mask_score import assert_as_pycocotools

LOGITS = "roi_heads.mask_predictor.mask_fcn_logits.weight"


@pytest.fixture
def train(frcnn, shapes, tmp_path):
    def run(name, *words, data=shapes, **options):
        return frcnn(
            "train", "tiny", *words, "--data", data, "--out", tmp_path / name, "--device", "cpu", **options
        )

    return run


def changed_copy(shapes, folder, change, splits=("train", "val", "test")):
    shutil.copytree(shapes, folder, dirs_exist_ok=True)
    for split in splits:
        file = folder / f"annotations/instances_{split}.json"
        coco = json.loads(file.read_text())
        change(coco["annotations"])
        file.write_text(json.dumps(coco))
    return folder


def drop_masks(annotations):
    for entry in annotations:
        del entry["segmentation"]


def test_it_learns_the_masks_and_scores_them_as_pycocotools(frcnn, mask_run, shapes, tmp_path):
    model, results = mask_run / "best.safetensors", tmp_path / "results.json"
    scores = frcnn.json("eval", model, "--save-results", results)
    assert scores["masks"]["AP"] > 0.55 and scores["masks"]["per_class"]["ring"]["AP75"] > 0.6
    assert_as_pycocotools(scores["masks"], shapes / "annotations/instances_val.json", results)
    assert frcnn.json("score", results, "--data", shapes, "--iou", "masks") == scores["masks"]
    assert frcnn.json("eval", model, "--gpus", 2, "--device", "cpu")["masks"] == scores["masks"]

    info, (run,) = frcnn.json("info", model), frcnn.json("compare", mask_run)["runs"]
    assert info["masks"] and info["best_AP"] == scores["masks"]["AP"] != scores["AP"]
    assert run["best"]["masks_AP"] == pytest.approx(info["best_AP"])
    assert "By the IoU of masks" in frcnn("eval", model).stdout
    report = (mask_run / "report.html").read_text()
    assert "<h2>Masks</h2>" in report and "mask_loss" in report


@pytest.mark.parametrize("more", [[], ["model.box_stages=2", "augment.mosaic=0.5", "input.tile=96"]])
def test_it_resumes_to_the_same_bits(train, tmp_path, more):
    keys = [MASKS, "train.decay=constant", "train.warmup_steps=0", *more]
    train("whole", *keys, "train.steps=6", "data.workers=3")
    train("parts", *keys, "train.steps=3")
    train("parts", "train.steps=6", "--resume")
    whole, parts = (load_file(tmp_path / name / "last.safetensors") for name in ("whole", "parts"))
    assert whole.keys() == parts.keys() and all(torch.equal(whole[key], parts[key]) for key in whole)


def test_it_refuses_to_resume_on_other_masks(train, shapes, tmp_path):
    data = changed_copy(shapes, tmp_path / "data", lambda _: None)
    train("run", MASKS, "train.steps=1", data=data)
    changed_copy(shapes, data, lambda annotations: drop_masks(annotations[:1]))
    assert "masks of the dataset" in train("run", "train.steps=2", "--resume", data=data, status=2).stderr


def test_ranks_and_passes_give_the_gradient_of_one_process(train, tmp_path):
    ways = {"one": [], "ranks": ["--gpus", 2], "passes": ["train.accumulate=4"]}
    for name, words in ways.items():
        train(name, MASKS, *SGD, "train.steps=1", *words)
    one, *others = (load_file(tmp_path / name / "last.safetensors") for name in ways)
    assert one[MOMENTUM + LOGITS].any()
    for other in others:
        for name in (name for name in one if name.startswith(MOMENTUM)):
            assert (other[name] - one[name]).norm() <= 1e-3 * one[name].norm(), name


def test_masks_that_are_not_used_are_mentioned_once(train, shapes, tmp_path):
    assert train("run", "train.steps=1").stderr.count(MASKS) == 1
    assert "mask" not in train(
        "plain", "train.steps=1", data=changed_copy(shapes, tmp_path / "d", drop_masks)
    ).stderr.replace(str(tmp_path), "")


def test_data_without_masks(frcnn, train, mask_run, shapes, tmp_path):
    data, model = changed_copy(shapes, tmp_path / "data", drop_masks), mask_run / "best.safetensors"
    assert "have no masks" in train("refused", MASKS, data=data, status=2).stderr
    assert "left out" in train("run", f"model.weights={model}", "train.steps=1", data=data).stderr
    assert LOGITS not in load_file(tmp_path / "run/last.safetensors")
    scores = frcnn.json("eval", model, "--data", data)
    assert scores["AP"] > 0.5 and scores["masks"]["AP"] is None

    data = changed_copy(shapes, data, drop_masks, ["val"])
    summary = json.loads(train("val", f"model.weights={model}", "train.steps=1", "--json", data=data).stdout)
    assert summary["best"]["iou"] == "boxes" and summary["best"]["AP"] > 0.5


def test_fine_tuning_adds_keeps_or_drops_the_head(train, trained_run, mask_run, tmp_path):
    def weights(name, run, *keys):
        train(name, f"model.weights={run / 'best.safetensors'}", "train.steps=1", "train.lr=0", *keys)
        return load_file(tmp_path / name / "last.safetensors")

    source, fc6 = load_file(mask_run / "best.safetensors"), "roi_heads.box_head.fc6.weight"
    added = weights("added", trained_run, MASKS)
    assert LOGITS in added and torch.equal(added[fc6], load_file(trained_run / "best.safetensors")[fc6])
    assert torch.equal(
        weights("kept", mask_run, "data.classes=triangle,ring")[LOGITS], source[LOGITS][[0, 3, 2]]
    )
    dropped = weights("dropped", mask_run, "model.masks=false")
    assert LOGITS not in dropped and torch.equal(dropped[fc6], source[fc6])
