"""A head that is one new file and a row of the table works with the rest: see tests/heads/."""

import json
import shutil
import statistics

import pytest
import torch
from conftest import Program
from safetensors.torch import load_file

CPU = ["--device", "cpu"]


@pytest.fixture(scope="module")
def toy(build):
    program = Program(None)
    program.path = build / "bin/frcnn_with_toy_head"
    return program


@pytest.fixture(scope="module")
def run(toy, shapes, tmp_path_factory):
    folder = tmp_path_factory.mktemp("toy")
    toy(
        "train",
        "tiny",
        "train.steps=150",
        "train.validate_every=150",
        "--data",
        shapes,
        "--out",
        folder,
        *CPU,
    )
    return folder


def corner_errors(rows):
    """How far each keypoint is from its box's top right corner, in sides of the box."""
    errors = []
    for found in (found for row in rows for found in row["detections"]):
        (x1, y1, x2, y2), [(x, y, _)] = found["box"], found["keypoints"]
        errors.append(max(abs(x - x2) / (x2 - x1), abs(y - y1) / (y2 - y1)))
    assert len(errors) >= 10
    return errors


def test_its_loss_is_logged_and_falls(run):
    rows = [json.loads(line) for line in (run / "metrics.jsonl").read_text().splitlines()]
    losses = [row["corner_place_loss"] for row in rows if "corner_place_loss" in row]
    assert losses[-1] < 0.5 * losses[0]
    assert "corner" in (run / "report.html").read_text()


# The untrained head says top left, which is an error of 1.
@pytest.mark.parametrize("view", ["input.short_side=128", "input.short_side=160", "input.tile=96"])
def test_it_predicts_in_the_images_own_pixels(toy, run, shapes, view):
    rows = toy.json(
        "predict", run / "last.safetensors", shapes / "images/val", view, "--min-score", 0.2, *CPU
    )
    assert statistics.median(corner_errors(rows)) < 0.3


@pytest.mark.parametrize("more", [[], ["model.box_stages=2", "train.precision=fp16"], ["--gpus", "2"]])
def test_it_resumes_to_the_same_bits(toy, shapes, tmp_path, more):
    call = ["train", "tiny", "train.decay=constant", "train.warmup_steps=0", "--data", shapes, *CPU, *more]
    toy(*call, "train.steps=6", "--out", tmp_path / "whole")
    toy(*call, "train.steps=3", "--out", tmp_path / "parts")
    half = load_file(shutil.copy(tmp_path / "parts/last.safetensors", tmp_path / "half"))
    toy(*call, "train.steps=6", "--out", tmp_path / "parts", "--resume")
    whole, parts = (load_file(tmp_path / name / "last.safetensors") for name in ("whole", "parts"))
    assert whole.keys() == parts.keys() and all(torch.equal(whole[key], parts[key]) for key in whole)
    assert not torch.equal(half["roi_heads.corner.0.weight"], whole["roi_heads.corner.0.weight"])


def test_onnx_refuses_a_head_that_it_has_no_file_for(toy, run, tmp_path):
    toy.refuses(
        "export", run / "last.safetensors", "--out", tmp_path / "x.onnx", naming=["corner_head", "ONNX"]
    )
    assert not (tmp_path / "x.onnx").exists()
