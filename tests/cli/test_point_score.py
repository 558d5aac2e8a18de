"""`frcnn score --iou keypoints` beside pycocotools, and the rotated IoU beside shapely."""

import json
import subprocess

import numpy as np
import pytest
import shapely
from point_files import assert_poses_as_pycocotools, rotated_iou, turned
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval
from test_score import METRICS

PARTS = ["eye", "ear", "shoulder", "elbow", "wrist", "hip", "knee", "ankle"]
PERSON = ["nose", *(f"{side}_{part}" for part in PARTS for side in ("left", "right"))]
IMAGES = 30


@pytest.fixture
def call(tmp_path):
    def write(annotations, results, **category):
        truth = {
            "info": {},
            "images": [
                {"id": n, "file_name": f"{n}.jpg", "height": 900, "width": 900} for n in range(IMAGES)
            ],
            "categories": [{"id": n, "name": str(n), **category} for n in (1, 2)],
            "annotations": [{"id": n + 1} | entry for n, entry in enumerate(annotations)],
        }
        (tmp_path / "truth.json").write_text(json.dumps(truth))
        (tmp_path / "results.json").write_text(json.dumps(results))
        return ["score", tmp_path / "results.json", "--data", tmp_path / "truth.json"]

    return write


def random_poses(random, points, with_boxes):
    annotations, results = [], []
    for number in range(5 * IMAGES):
        common = {"image_id": int(random.integers(IMAGES)), "category_id": int(random.integers(1, 3))}
        corner, sides = random.uniform(50, 600, 2), random.uniform(15, 200, 2)
        places = corner + sides * random.uniform(size=(points, 2))
        visibility = random.integers(3, size=(points, 1)) * (random.uniform() < 0.9)
        labels = np.hstack([places * (visibility > 0), visibility])
        annotations.append(
            common | {"bbox": [*corner, *sides], "area": sides.prod() * 0.6, "iscrowd": int(number % 25 == 0)}
        )
        annotations[-1] |= {
            "keypoints": labels.ravel().tolist(),
            "num_keypoints": int((visibility > 0).sum()),
        }
        for _ in range(30 if number == 1 else random.integers(4)):
            moved = places + random.normal(size=places.shape) * sides * random.uniform(0, 0.08)
            results.append(
                common
                | {
                    "score": round(random.uniform(), 2),
                    "keypoints": np.insert(moved, 2, 1, 1).ravel().tolist(),
                }
            )
            results[-1] |= {"bbox": [*corner, *(sides * 1.1)]} if with_boxes else {}
    return annotations, results


@pytest.mark.parametrize("with_boxes", [False, True])
@pytest.mark.parametrize(
    ("names", "sigmas", "keys"),
    [
        (PERSON, None, []),
        (["a", "b", "c"], [0.05] * 3, []),
        (["a", "b"], [0.02, 0.1], ["model.skeleton.sigmas=[0.02,0.1]"]),
    ],
)
def test_keypoint_ap_is_that_of_pycocotools(frcnn, call, tmp_path, names, sigmas, keys, with_boxes):
    words = call(*random_poses(np.random.default_rng(len(names)), len(names), with_boxes), keypoints=names)
    scores = frcnn.json(*words[:2], *keys, *words[2:], "--iou", "keypoints")
    assert_poses_as_pycocotools(scores, tmp_path / "truth.json", tmp_path / "results.json", sigmas)


def test_results_that_cannot_be_scored_are_refused(frcnn, call):
    annotations, results = random_poses(np.random.default_rng(0), 2, with_boxes=True)
    first = results[0]
    for change, measure, naming in [
        ({"keypoints": [1, 2, 1]}, "keypoints", ["1 keypoints", "has 2"]),
        ({"keypoints": [1, 2]}, "keypoints", ["detection 1", "keypoints"]),
        ({"keypoints": [1, "x", 1]}, "keypoints", ["detection 1", "finite"]),
        ({"corners": [[1, 2], [3, 4]]}, "rotated", ["detection 1", "four points"]),
        ({}, "rotated", ["no rotated boxes"]),
    ]:
        frcnn.refuses(
            *call(annotations, [first | change], keypoints=["a", "b"]), "--iou", measure, naming=naming
        )


class RotatedEvaluation(COCOeval):
    def computeIoU(self, image, category):  # noqa: N802
        found = sorted(self._dts[image, category], key=lambda each: -each["score"])
        ious = [
            [rotated_iou(each["corners"], truth["segmentation"]) for truth in self._gts[image, category]]
            for each in found
        ]
        return np.array(ious) if np.size(ious) else []


@pytest.mark.parametrize("field", ["corners", "poly", "segmentation", "bbox"])
def test_rotated_ap_is_cocos_with_shapelys_iou(frcnn, call, tmp_path, field):
    def entry(corners):
        return {
            "bbox": [*corners.min(0), *np.ptp(corners, axis=0)],
            "area": np.ptp(corners, axis=0).prod(),
            "iscrowd": 0,
        }

    random, annotations, results = np.random.default_rng(0), [], []
    for _ in range(5 * IMAGES):
        common = {"image_id": int(random.integers(IMAGES)), "category_id": int(random.integers(1, 3))}
        box = random.uniform([150, 150, 10, 10, 0], [700, 700, 150, 80, 7])
        annotations.append(common | entry(turned(*box)) | {"segmentation": [turned(*box).ravel().tolist()]})
        for _ in range(random.integers(3)):
            corners = turned(*box + random.normal(size=5) * [2, 2, 2, 2, 0.1])
            found = common | entry(corners) | {"score": random.uniform()}
            x, y, width, height = found["bbox"]
            corners = turned(x + width / 2, y + height / 2, width, height, 0) if field == "bbox" else corners
            results.append(found | {"corners": corners.tolist()})
    forms = {
        "corners": lambda x: x,
        "poly": lambda x: np.ravel(x).tolist(),
        "segmentation": lambda x: [np.ravel(x).tolist()],
    }
    written = [
        {key: value for key, value in each.items() if key != "corners"}
        | ({field: forms[field](each["corners"])} if field in forms else {})
        for each in results
    ]
    scores = frcnn.json(*call(annotations, written), "--iou", "rotated")
    truth = COCO(tmp_path / "truth.json")
    evaluation = RotatedEvaluation(truth, truth.loadRes(results), "bbox")
    evaluation.evaluate()
    evaluation.accumulate()
    evaluation.summarize()
    assert [scores[name] for name in METRICS] == pytest.approx(list(evaluation.stats), abs=1e-9)
    assert scores["AP"] > 0.01


def random_pairs(random, count):
    """float32 [count, 2, 6] as the kernels take them, of eight kinds in turn."""
    kind = np.arange(count) % 8
    a = random.uniform([0, 0, 2, 2, -4], [2000, 2000, 300, 100, 4], (count, 5))
    a[kind == 1, 3] = a[kind == 1, 2]  # square
    a[kind == 2, 3] = a[kind == 2, 2] / 10 ** random.uniform(1, 3, (kind == 2).sum())  # thin
    a[kind == 3, 4] = np.pi / 4 * random.integers(8, size=(kind == 3).sum())
    b = a + random.normal(size=(count, 5)) * np.column_stack(
        [a[:, 3:4].repeat(2, 1) / 2, a[:, 2:4] / 8, a[:, 3] / a[:, 2] / 2]
    )
    b[kind >= 4] = a[kind >= 4]  # Kind 4 stays equal.
    along = np.column_stack([np.cos(a[:, 4]), np.sin(a[:, 4])]) * a[:, 2:3]
    b[kind == 5, :2] += along[kind == 5]  # touching
    b[kind == 6, :2] += (along * random.uniform(size=(count, 1)))[kind == 6]  # sharing two edges
    b[kind == 7, 4] += np.pi / 2 * random.integers(1, 4, (kind == 7).sum())
    x, y, width, height, angle = np.stack([a, b], 1).transpose(2, 0, 1)
    cos, sin = np.cos(angle) / 2, np.sin(angle) / 2
    return np.stack([x, y, width * cos, width * sin, -height * sin, height * cos], 2).astype(np.float32)


def test_a_million_rotated_ious_on_the_cpu_and_the_emulator(build):
    pairs = random_pairs(np.random.default_rng(0), 1_000_000)
    written = subprocess.run(
        [build / "bin/frcnn_rotated_iou_probe"], input=pairs.tobytes(), capture_output=True, check=True
    )
    corners = np.array([[1.0, -1, -1], [1, 1, -1], [1, 1, 1], [1, -1, 1]]) @ pairs.reshape(-1, 2, 3, 2)
    wanted = []
    for part in np.array_split(corners, 20):
        a, b = shapely.polygons(part).T
        shared = shapely.area(shapely.intersection(a, b))
        wanted.append(shared / (shapely.area(a) + shapely.area(b) - shared))
    wanted = np.concatenate(wanted)
    errors = abs(np.frombuffer(written.stdout, np.float32).reshape(2, -1) - wanted).max(1)
    print(f"within {errors}")
    assert (
        errors.max() <= 1e-5
        and wanted[4::8].min() > 0.999999
        and wanted[5::8].max() < 1e-3
        and 0.2 < wanted[::8].mean() < 0.8
    )
