"""Keypoints and rotated boxes, through shapely and pycocotools."""

import numpy as np
import pytest
import shapely
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

KEYPOINTS, ROTATED = "model.keypoints=true", "model.rotated=true"
POSE_METRICS = ["AP", "AP50", "AP75", "APm", "APl", "AR", "AR50", "AR75", "ARm", "ARl"]


def turned(x, y, width, height, radians):
    """[4, 2], about the centre (x, y) and clockwise in an image."""
    cos, sin = np.cos(radians), np.sin(radians)
    return np.array([[-1, -1], [1, -1], [1, 1], [-1, 1]]) * [width / 2, height / 2] @ [
        [cos, sin],
        [-sin, cos],
    ] + [x, y]


def rotated_iou(a, b):
    a, b = (shapely.Polygon(np.reshape(corners, (-1, 2))) for corners in (a, b))
    return a.intersection(b).area / a.union(b).area


def assert_poses_as_pycocotools(scores, truth_file, results_file, sigmas=None):
    truth = COCO(truth_file)
    evaluation = COCOeval(truth, truth.loadRes(str(results_file)), "keypoints")
    if sigmas is not None:
        evaluation.params.kpt_oks_sigmas = np.array(sigmas)
    evaluation.evaluate()
    evaluation.accumulate()
    evaluation.summarize()
    ours = [-1 if scores[name] is None else scores[name] for name in POSE_METRICS]
    assert ours == pytest.approx(list(evaluation.stats), abs=1e-9)
    assert scores["AP"] > 0.01 and scores["iou"] == "keypoints"
