"""Training, evaluation and prediction from the command line."""

import json
import shutil
from pathlib import Path

import pytest
import torch
import yaml
from PIL import Image
from safetensors import safe_open
from safetensors.torch import load_file

QUICK = ["train.steps=6", "--device", "cpu"]


def test_tiny_learns_generated_data(frcnn, trained_run):
    scores = frcnn.json("eval", trained_run / "best.safetensors", "--split", "test")
    assert scores["images"] == 18
    assert scores["AP50"] >= 0.8
    assert set(scores["per_class"]) == {"rectangle", "ring", "triangle"}


def test_the_best_checkpoint_is_the_best_validation(frcnn, trained_run):
    rows = [json.loads(line) for line in (trained_run / "metrics.jsonl").read_text().splitlines()]
    best = max(row["AP"] for row in rows if "AP" in row)
    assert frcnn.json("eval", trained_run / "best.safetensors", "--device", "cpu")["AP"] == best
    assert "<svg" in (trained_run / "report.html").read_text()
    assert yaml.safe_load((trained_run / "config.yaml").read_text())["train"]["weight_decay"] == 0.05


def test_a_checkpoint_is_plain_safetensors_with_torchvision_names(trained_run):
    with safe_open(trained_run / "last.safetensors", "pt") as file:
        assert file.get_tensor("backbone.body.bn1.running_var").dtype == torch.float32
        assert file.get_tensor("roi_heads.box_head.fc6.weight").shape == (128, 32 * 7 * 7)


def test_saved_results_score_as_eval_did(frcnn, trained_run, shapes, tmp_path):
    results, report = tmp_path / "results.json", tmp_path / "report.html"
    scores = frcnn.json(
        "eval", trained_run / "best.safetensors", "--save-results", results, "--report", report
    )
    assert frcnn.json("score", results, "--data", shapes) == scores
    assert "triangle" in report.read_text()


def test_weights_are_identical_for_one_and_four_workers(frcnn, shapes, tmp_path):
    def weights(name, *overrides):
        frcnn(
            "train",
            "tiny",
            "train.steps=25",
            *overrides,
            "--data",
            shapes,
            "--out",
            tmp_path / name,
            "--device",
            "cpu",
        )
        return load_file(tmp_path / name / "last.safetensors")

    one, four = weights("one", "data.workers=1"), weights("four", "data.workers=4")
    assert all(torch.equal(tensor, four[name]) for name, tensor in one.items())
    name = "rpn.head.cls_logits.weight"
    assert not torch.equal(one[name], weights("other", "train.seed=1")[name])


def test_a_profile_names_the_workers_and_the_stages(frcnn, shapes, tmp_path):
    trace = tmp_path / "trace.json"
    done = frcnn("train", "tiny", *QUICK, "--data", shapes, "--out", tmp_path / "run", "--profile", trace)
    events = json.loads(trace.read_text())["traceEvents"]
    threads = {event["tid"]: event["args"]["name"] for event in events if event["name"] == "thread_name"}
    stages = [(threads[event["tid"]], event["name"]) for event in events if event["ph"] == "X"]
    for name in ("wait for data", "backbone", "proposals", "backward", "update"):
        assert stages.count(("training", name)) == 6
        assert name in done.stderr
    assert stages.count(("loader", "targets")) >= 6 * 4
    assert ("training", "targets") not in stages


def test_runs_are_numbered(frcnn, shapes, tmp_path):
    runs = [frcnn.json("train", "tiny", *QUICK, "--data", shapes, cwd=tmp_path)["run"] for _ in range(2)]
    assert runs == ["runs/tiny", "runs/tiny-2"]


def test_eval_finds_the_held_out_part_again(frcnn, shapes, tmp_path):
    data = tmp_path / "data"
    shutil.copytree(shapes / "images/train", data)
    shutil.copy(shapes / "annotations/instances_train.json", data / "labels.json")
    run = frcnn.json(
        "train", "tiny", "train.steps=60", "--data", data, "--out", tmp_path / "run", "--device", "cpu"
    )
    model = run["best"]["model"]
    moved = data.rename(tmp_path / "moved")
    again = frcnn.json("eval", model, "--data", moved, "--device", "cpu")
    assert again["images"] in (8, 9)
    assert again["AP"] == run["best"]["AP"] > 0
    # Other data with one split is evaluated whole.
    assert frcnn.json("eval", model, "--data", shapes / "annotations/instances_test.json")["images"] == 18


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["--data", "nowhere"], ["nowhere"]),
        (["--device", "tpu"], ["tpu"]),
        (["--device", "cuda:99"], ["cuda:99"]),
        (["--resume"], ["--out"]),
        (["--nonsense"], ["--nonsense"]),
        (["train.lr"], ["KEY=VALUE"]),
        (["train.step=3"], ["train.steps"]),
        (["model.weights=missing.safetensors"], ["missing.safetensors"]),
        (["loss.class_weights.by_name={rign: 2}"], ["rign", "ring"]),
    ],
)
def test_a_wrong_call_is_refused_before_any_file_is_written(frcnn, shapes, tmp_path, arguments, words):
    data = [] if "--data" in arguments else ["--data", shapes]
    frcnn.refuses("train", "tiny", *arguments, *data, naming=words, cwd=tmp_path)
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("split", ["train", "val"])
def test_a_truncated_image_is_named(frcnn, shapes, tmp_path, split):
    data = shutil.copytree(shapes, tmp_path / "data")
    image = sorted((data / "images" / split).iterdir())[3]
    image.write_bytes(image.read_bytes()[:1500])
    frcnn.refuses(
        "train", "tiny", "train.epochs=1", "--data", data, "--out", tmp_path / "run", naming=[image.name]
    )


@pytest.mark.parametrize(
    "damage", [Path.unlink, lambda image: image.write_text("")], ids=["missing", "empty"]
)
def test_unusable_training_images_are_refused_before_the_start(frcnn, shapes, tmp_path, damage):
    data = shutil.copytree(shapes, tmp_path / "data")
    image = sorted((data / "images/train").iterdir())[3]
    damage(image)
    arguments = ["train", "tiny", "train.epochs=1", "--data", data, "--out", tmp_path / "run"]
    frcnn.refuses(*arguments, naming=[image.name, "1 of 84"])
    assert not (tmp_path / "run").exists()
    assert "skipping a training image" in frcnn(*arguments, "data.max_unreadable_share=0.05").stderr


def test_a_damaged_model_or_a_reshaping_override_is_refused(frcnn, trained_run, shapes, tmp_path):
    model = trained_run / "best.safetensors"
    (tmp_path / "cut.safetensors").write_bytes(model.read_bytes()[:100_000])
    frcnn.refuses("eval", tmp_path / "cut.safetensors", naming=["cut.safetensors"])
    frcnn.refuses("predict", tmp_path / "none.safetensors", shapes, naming=["none.safetensors"])
    frcnn.refuses("eval", model, "model.fpn_channels=64", naming=["fpn"])
    frcnn.refuses("eval", model, "--split", "dev", naming=["dev", "val"])
    frcnn.refuses("eval", model, "--save-results", model, naming=["input"])


def test_predictions_depend_on_the_image_alone(frcnn, trained_run, shapes):
    model = trained_run / "best.safetensors"
    together = frcnn.json("predict", model, shapes / "images/test")
    assert len(together) == 18
    assert together[5]["detections"]
    assert frcnn.json("predict", model, together[5]["image"]) == [together[5]]
    assert frcnn.json("predict", model, together[5]["image"], "--min-score", 1)[0]["detections"] == []


def test_drawings_keep_equal_names_apart_and_spare_the_inputs(frcnn, trained_run, shapes, tmp_path):
    model = trained_run / "best.safetensors"
    for folder, image in zip("ab", sorted((shapes / "images/test").iterdir()), strict=False):
        (tmp_path / folder).mkdir()
        shutil.copy(image, tmp_path / folder / "x.jpg")
    frcnn("predict", model, tmp_path / "a", tmp_path / "b", "--draw", tmp_path / "drawn")
    assert sorted(path.name for path in (tmp_path / "drawn").iterdir()) == ["x-2.jpg", "x.jpg"]
    frcnn.refuses("predict", model, tmp_path / "a", "--draw", tmp_path / "a", naming=["x.jpg"])


@pytest.mark.parametrize("size", [(1, 1), (20, 4000), (4000, 20)])
def test_extreme_image_sizes(frcnn, trained_run, tmp_path, size):
    Image.effect_noise(size, 60).save(tmp_path / "odd.png")
    [result] = frcnn.json("predict", trained_run / "best.safetensors", tmp_path / "odd.png", "--min-score", 0)
    boxes = [detection["box"] for detection in result["detections"]]
    assert all(0 <= x1 <= x2 <= size[0] and 0 <= y1 <= y2 <= size[1] for x1, y1, x2, y2 in boxes)


def test_small_fine_tunes_pretrained_weights_on_real_data(frcnn, test_data, tmp_path):
    arguments = ["train.steps=40", "input.short_side=160", "--data", test_data / "bccd", "--out", tmp_path]
    assert frcnn.json("train", "small", *arguments)["best"]["AP50"] > 0.1


def test_bench_reports_the_peers_fields(frcnn, shapes):
    rows = frcnn.json("bench", "train", "tiny", "--batch", 1, 2)
    assert [(row["job"], row["batch"]) for row in rows] == [("train", 1), ("train", 2)]
    assert rows[1]["images_per_s"] == pytest.approx(2000 / rows[1]["step_ms"], rel=1e-3)
    assert (
        0 <= frcnn.json("bench", "train", "tiny", "--batch", 2, "--data", shapes)[0]["data_wait_share"] <= 1
    )
    rows = frcnn.json("bench", "infer", "tiny", "--batch", 1, 2, "--device", "cpu")
    assert [(row["batch"], row["detections"] > 0) for row in rows] == [(1, True), (2, True)]
    rows = frcnn.json("bench", "targets", "tiny", "--batch", 2, "--data", shapes)
    assert [row["targets_in"] for row in rows] == ["workers", "training_thread"]
    assert (
        frcnn.json("bench", "loader", "tiny", "data.workers=2", "--batch", 4, "--data", shapes)[0]["workers"]
        == 2
    )
