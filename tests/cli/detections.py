"""Detections from each runtime in one form: an array of rows x1, y1, x2, y2, score, label."""

import numpy as np
import onnx
import onnxruntime
from PIL import Image


def as_rows(boxes, scores, labels):
    return np.column_stack([np.reshape(boxes, (-1, 4)), scores, labels])


def open_onnx(path):
    onnx.checker.check_model(path, full_check=True)
    return onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])


def without_padding(boxes, scores, labels, count):
    rows = as_rows(boxes, scores, labels)
    assert not rows[count:].any()
    return rows[:count]


def run_onnx(session, image):
    boxes, scores, labels, (count,) = session.run(["boxes", "scores", "labels", "count"], {"image": image})
    return without_padding(boxes, scores, labels, count)


def run_predict(frcnn, model, images, folder, classes=("class_1", "class_2", "class_3")):
    paths = [folder / f"{index:03}.png" for index in range(len(images))]
    for image, path in zip(images, paths, strict=True):
        Image.fromarray(image).save(path)
    return [
        np.reshape([[*d["box"], d["score"], classes.index(d["label"])] for d in entry["detections"]], (-1, 6))
        for entry in frcnn.json("predict", model, *paths, "--min-score", 0, "--device", "cpu")
    ]


def assert_same(found, expected):
    """To 0.05 px and 1e-3 in score. Nearly equal scores may come in either order."""
    assert len(found) == len(expected)
    assert np.all(np.diff(found[:, 4]) <= 0)
    close = (np.abs(found[:, None] - expected[None]) <= [0.05] * 4 + [1e-3, 0]).all(axis=2)
    assert close.any(axis=0).all(), f"not found: {expected[~close.any(axis=0)]}"
    assert close.any(axis=1).all(), f"not expected: {found[~close.any(axis=1)]}"
