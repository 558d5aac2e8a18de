"""Each class's threshold, and the labels that `eval` and `score` find suspect."""

import json

import pytest


def test_a_case_that_can_be_checked_by_hand(frcnn, tmp_path):
    def entry(category, x, **more):
        return {"image_id": 7, "category_id": category, "bbox": [x, 0, 10, 10]} | more

    data = {
        "images": [{"id": 7, "file_name": "a.jpg", "width": 200, "height": 10}],
        "categories": [{"id": 1, "name": "cat"}, {"id": 2, "name": "dog"}],
        "annotations": [entry(*each) for each in [(1, 0), (1, 20), (2, 40), (2, 60), (2, 80)]],
    }
    found = [
        (1, 0, 0.98),
        (1, 20, 0.9),
        (1, 40, 0.7),
        (2, 120, 0.8),
        (2, 60, 0.6),
        (2, 80, 0.4),
        (1, 150, 0.2),
    ]
    (tmp_path / "val.json").write_text(json.dumps(data))
    (tmp_path / "found.json").write_text(
        json.dumps([entry(kind, x, score=score) for kind, x, score in found])
    )
    scores = frcnn.json("score", tmp_path / "found.json", "--data", tmp_path / "val.json")
    cat, dog = scores["per_class"].values()
    assert scores["best_f1"]["score_threshold"] == pytest.approx(0.3)
    assert (cat["precision"], cat["recall"], dog["precision"], dog["recall"]) == (2 / 3, 1, 2 / 3, 2 / 3)
    assert cat["best_f1"] == pytest.approx({"score_threshold": 0.8, "f1": 1, "precision": 1, "recall": 1})
    assert dog["best_f1"]["score_threshold"] == pytest.approx(0.2)
    place = {"image": "a.jpg", "image_id": 7}
    assert scores["suspect_labels"] == [
        place
        | {
            "kind": "wrong_class",
            "box": [40, 0, 50, 10],
            "score": 0.7,
            "predicted": "cat",
            "labelled": "dog",
        },
        place
        | {"kind": "missing", "box": [120, 0, 130, 10], "score": 0.8, "predicted": "dog", "labelled": None},
    ]


def test_planted_faults_lead_the_list_and_reach_the_report(frcnn, trained_run, shapes, tmp_path):
    frcnn("check", shapes, "--to-coco", tmp_path / "coco")
    coco = json.loads((tmp_path / "coco/train.json").read_text())
    ids = [entry["id"] for entry in coco["categories"]]
    changed, removed = coco["annotations"][0:160:40], coco["annotations"][20:160:40]
    for box in changed:
        box["category_id"] = ids[ids.index(box["category_id"]) - 1]
    coco["annotations"] = [box for box in coco["annotations"] if box not in removed]
    (tmp_path / "faulty.json").write_text(json.dumps(coco))
    report = tmp_path / "report.html"
    scores = frcnn.json(
        "eval", trained_run / "best.safetensors", "--data", tmp_path / "faulty.json", "--report", report
    )
    leading = {(entry["image_id"], entry["kind"]) for entry in scores["suspect_labels"][:8]}
    planted = {(box["image_id"], "wrong_class") for box in changed} | {
        (box["image_id"], "missing") for box in removed
    }
    assert len(leading & planted) >= 6
    assert "Labels to check" in report.read_text() and "no box" in report.read_text()
