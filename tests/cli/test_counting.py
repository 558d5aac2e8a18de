"""Counts: predict's tables, the thresholds of eval and score, and exports that apply one."""

import csv
import json
import os
import shutil
import subprocess
from collections import Counter

import numpy as np
import pytest
from detections import assert_same, open_onnx, run_onnx, run_predict
from PIL import Image
from random_weights import import_random
from safetensors.numpy import load_file, save_file


@pytest.fixture(scope="module")
def model(trained_run):
    return trained_run / "best.safetensors"


def table(path):
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.reader(file))


def test_the_tables_hold_what_json_does(frcnn, model, shapes, tmp_path):
    folder = shutil.copytree(shapes / "images/val", tmp_path / "in")
    Image.new("RGB", (160, 128), (40, 40, 40)).save(folder / "blank.png")
    (folder / "broken.jpg").write_text("no image")
    tables = ["--csv", tmp_path / "found.csv", "--counts", tmp_path / "counts.csv"]
    rows = frcnn.json("predict", model, folder, *tables, status=2)

    header, *found = table(tmp_path / "found.csv")
    assert header == ["image", "label", "score", "x1", "y1", "x2", "y2"] and len(found) > 20
    assert [[*row[:2], *map(np.float32, row[2:])] for row in found] == [
        [row["image"], it["label"], it["score"], *it["box"]] for row in rows for it in row["detections"]
    ]
    classes = frcnn.json("info", model)["classes"]
    header, *counts, blank, broken = table(tmp_path / "counts.csv")
    assert header == ["image", *classes]
    for row, cells in zip(rows[:-2], counts, strict=True):
        seen = Counter(it["label"] for it in row["detections"])
        assert cells == [row["image"], *(str(seen[name]) for name in classes)]
    assert blank == [str(folder / "blank.png"), "0", "0", "0"]
    assert broken == [str(folder / "broken.jpg"), "", "", ""]

    frcnn("predict", model, folder / "blank.png", "test.classes=[ring]", "--counts", tmp_path / "rings.csv")
    assert table(tmp_path / "rings.csv")[0] == ["image", "ring"]


def test_a_table_keeps_its_rows_after_an_error_and_replaces_no_other_file(frcnn, model, shapes, tmp_path):
    images = sorted(shapes.glob("images/val/*"))
    reader, writer = os.pipe()
    os.close(reader)
    call = [frcnn.path, "predict", model, *images, "--counts", tmp_path / "counts.csv"]
    done = subprocess.run(call, stdout=writer, stderr=subprocess.PIPE, text=True)
    os.close(writer)
    assert done.returncode == 1 and "counts.csv, which is incomplete" in done.stderr
    assert [row[0] for row in table(tmp_path / "counts.csv")] == ["image", str(images[0])]

    (tmp_path / "count.py").write_text("print(1)")
    frcnn.refuses("predict", model, images[0], "--counts", tmp_path / "count.py", naming=["written over"])
    frcnn.refuses("predict", model, images[0], "--csv", tmp_path / "counts.csv", naming=["written over"])


def test_names_stay_text_in_a_spreadsheet(frcnn, tmp_path):
    random = import_random(frcnn, tmp_path, "tiny")
    (tmp_path / "names.txt").write_text('@SUM(1)\nimage\n猫, "big"\n')
    weights = ["bare.safetensors", "--config", "tiny", "--classes", "names.txt", "--out", "named.safetensors"]
    save_file(load_file(random), tmp_path / "bare.safetensors")
    frcnn("import", *weights, cwd=tmp_path)
    names = {"=1+1.png": "'=1+1.png", "+a.png": "'+a.png", " -a.png": "' -a.png", "a;=b.png": "a;'=b.png"}
    names |= {"＝1.png": "'＝1.png", "a-b=c.png": "a-b=c.png", "two\nlines.png": "two\nlines.png"}
    for name in names:
        Image.effect_noise((96, 64), 60).save(tmp_path / name)
    tables = ["--csv", "found.csv", "--counts", "counts.csv", "--min-score", 0]
    frcnn("predict", "named.safetensors", *names, *tables, cwd=tmp_path)

    header, *counts = table(tmp_path / "counts.csv")
    assert header == ["image", "'@SUM(1)", "image-2", '猫, "big"']
    assert [row[0] for row in counts] == list(names.values())
    found = table(tmp_path / "found.csv")[1:]
    assert {row[0] for row in found} == set(names.values())
    assert {row[1] for row in found} == {"'@SUM(1)", "image", '猫, "big"'}


def test_a_table_of_detections_is_not_taken_for_labels(frcnn, model, shapes, tmp_path):
    data = shutil.copytree(shapes, tmp_path / "data")
    before = frcnn.json("check", data)
    frcnn(
        "predict",
        model,
        data / "images/val",
        "--csv",
        data / "images/val/found.csv",
        "--counts",
        data / "n.csv",
    )
    assert frcnn.json("check", data) == before
    alone = shutil.copytree(data / "images/val", tmp_path / "other/photos")
    frcnn.refuses("check", alone, naming=["found.csv", "a model's detections", "--labels"])
    assert frcnn.json("check", alone / "found.csv")["format"] == "csv"


def test_the_counts_of_eval_are_those_of_predict(frcnn, model, shapes, tmp_path):
    labels = json.loads((shapes / "annotations/instances_val.json").read_text())
    truth = np.zeros((len(labels["images"]), 3), int)
    rows = {image["id"]: row for row, image in enumerate(labels["images"])}
    for box in labels["annotations"]:
        truth[rows[box["image_id"]], box["category_id"] - 1] += 1
    images = [shapes / "images/val" / image["file_name"] for image in labels["images"]]

    def counts_at(score):
        frcnn("predict", model, *images, "--min-score", score, "--counts", tmp_path / "counts.csv")
        return np.array([row[1:] for row in table(tmp_path / "counts.csv")[1:]], int)

    result = frcnn.json("eval", model)
    assert counts_at(result["unbiased_count"]["score_threshold"]).sum() == truth.sum()
    for step in (6, 50, 95):
        surplus = counts_at(step / 100) - truth
        given = frcnn.json("eval", model, "--min-score", step / 100)
        assert given["AP"] == result["AP"] and given["best_f1"] == result["best_f1"]
        assert given["errors"]["score_threshold"] == step / 100
        parts = [(given, surplus, truth), *zip(given["per_class"].values(), surplus.T, truth.T, strict=True)]
        for part, off, objects in parts:
            assert part["count_bias"] == off.sum() / objects.sum()
            assert part["count_error"] == np.abs(off).sum() / objects.sum()
            for name in ("precision", "recall", "f1", "count_bias", "count_error"):
                assert part["by_threshold"][name][step] == part[name]
    score = result["unbiased_count"]["score_threshold"]
    assert f"To count: --min-score {score:.3f} gives" in frcnn("eval", model).stdout


def test_score_writes_the_report_of_eval_and_does_without_images(frcnn, model, shapes, tmp_path):
    low = ["--min-score", 0.06]
    frcnn("eval", model, "--save-results", tmp_path / "found.json", "--report", tmp_path / "eval.html", *low)
    frcnn("score", tmp_path / "found.json", "--data", shapes, "--report", tmp_path / "score.html", *low)
    ours, theirs = (
        (tmp_path / f"{name}.html").read_text().partition("</h1>")[2] for name in ("score", "eval")
    )
    assert ours == theirs and "data:image/jpeg" in ours
    assert ours.count("unbiased count at") == 2 * 4  # the title and the label of each chart

    labels = shutil.copy(shapes / "annotations/instances_val.json", tmp_path)
    frcnn("score", tmp_path / "found.json", "--data", labels, "--report", tmp_path / "bare.html", *low)
    bare = (tmp_path / "bare.html").read_text()
    assert bare.count("unbiased count at") == 2 * 4 and ".jpg: no such file" in bare


def test_an_export_keeps_its_threshold(frcnn, model, shapes, tmp_path):
    images = [np.asarray(Image.open(path)) for path in sorted(shapes.glob("images/val/*"))[:8]]
    frcnn("export", model, "test.voting_iou=0.5", "--out", tmp_path / "voting.safetensors")
    voting = tmp_path / "voting.safetensors"
    everything = run_predict(frcnn, voting, images, tmp_path, frcnn.json("info", model)["classes"])
    scores = np.sort(np.concatenate(everything)[:, 4])
    gap = np.diff(scores[2:-2]).argmax() + 2
    threshold = float(scores[gap : gap + 2].mean())

    for name in ("model.onnx", "model.safetensors"):
        frcnn("export", voting, "--min-score", threshold, "--out", tmp_path / name)
    assert frcnn.json("info", tmp_path / "model.safetensors")["min_score"] == threshold
    session = open_onnx(tmp_path / "model.onnx")
    assert float(session.get_modelmeta().custom_metadata_map["min_score"]) == threshold
    for image, rows in zip(images, everything, strict=True):
        assert_same(run_onnx(session, image), rows[rows[:, 4] >= threshold])


@pytest.mark.parametrize("value", ["1.5", "-0.1", "nan", "high"])
def test_a_threshold_is_from_0_to_1(frcnn, model, shapes, tmp_path, value):
    (tmp_path / "none.json").write_text("[]")
    for call in (
        ["eval", model],
        ["export", model, "--out", tmp_path / "model.onnx"],
        ["score", tmp_path / "none.json", "--data", shapes],
    ):
        frcnn.refuses(*call, f"--min-score={value}", naming=["--min-score"])


def test_every_is_positive_and_for_videos(frcnn, model, shapes):
    frcnn.refuses("predict", model, shapes / "images/val", "--every", 0, naming=["--every"])
    assert "no source is one" in frcnn("predict", model, shapes / "images/val", "--every", 2).stderr
