"""`frcnn score --iou masks` beside pycocotools."""

import json

import numpy as np
import pytest
from mask_files import decode, encode, run_lengths
from pycocotools import mask as coco_mask
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval
from test_score import METRICS, TOLERANCE

BOX = [[10, 10, 30, 10, 30, 30, 10, 30]]


def assert_as_pycocotools(scores, truth_file, results_file):
    truth = COCO(truth_file)
    evaluation = COCOeval(truth, truth.loadRes(str(results_file)), "segm")
    evaluation.evaluate()
    evaluation.accumulate()
    evaluation.summarize()
    ours = [-1 if scores[name] is None else scores[name] for name in METRICS]
    assert ours == pytest.approx(list(evaluation.stats), abs=TOLERANCE)
    assert scores["AP"] > 0.01 and scores["iou"] == "masks"


@pytest.fixture
def call(tmp_path):
    def write(sizes, annotations, results):
        images = [
            {"id": n, "file_name": f"{n}.jpg", "height": h, "width": w} for n, (h, w) in enumerate(sizes)
        ]
        common = {"image_id": 0, "category_id": 1}
        entries = [common | {"id": n + 1} | entry for n, entry in enumerate(annotations)]
        classes = [{"id": n, "name": str(n)} for n in (1, 2)]
        truth = {"info": {}, "images": images, "categories": classes, "annotations": entries}
        (tmp_path / "truth.json").write_text(json.dumps(truth))
        (tmp_path / "results.json").write_text(
            json.dumps([common | {"score": 0.5} | each for each in results])
        )
        return "score", tmp_path / "results.json", "--data", tmp_path / "truth.json", "--iou", "masks"

    return write


def random_polygons(random, size):
    """They cross themselves and the image's edges, and have corners on COCO's grid of fifths and between."""
    centre, reach = random.uniform(0, size[::-1]), random.choice([6, 30, 120])
    parts = (
        centre + random.uniform(-reach, reach, (random.integers(3, 9), 2))
        for _ in range(random.integers(1, 3))
    )
    return [part.round(random.integers(3)).ravel().tolist() for part in parts]


@pytest.mark.parametrize("seed", range(6))
def test_random_polygons_runs_and_crowds(frcnn, call, tmp_path, seed):
    random = np.random.default_rng(seed)
    sizes, annotations, results = random.integers(30, 220, (12, 2)).tolist(), [], []
    for image_id, size in enumerate(sizes):
        for _ in range(random.choice([0, 3, 12])):
            polygons = random_polygons(random, size)
            if not (pixels := decode(polygons, size)).any():
                continue
            forms = [
                polygons,
                polygons,
                encode(pixels),
                {"size": size, "counts": run_lengths(pixels.T.ravel())},
            ]
            where = {"image_id": image_id, "category_id": int(random.integers(1, 3))}
            entry = {"segmentation": forms[random.integers(4)], "iscrowd": int(random.random() < 0.15)}
            annotations.append(
                where | entry | {"bbox": coco_mask.toBbox(forms[2]).tolist(), "area": int(pixels.sum())}
            )
            for _ in range(random.integers(4)):
                moved = [
                    (part + random.normal(0, random.choice([0, 1, 4]), len(part))).tolist()
                    for part in polygons
                ]
                runs = encode(decode(moved if random.random() < 0.8 else random_polygons(random, size), size))
                result = where | {"segmentation": runs, "score": int(random.integers(10)) / 10}
                # pycocotools takes the area of a box where there is one, and only then takes polygons.
                result |= {"bbox": coco_mask.toBbox(runs).tolist()} if seed % 3 else {}
                results.append(result | ({"segmentation": moved} if seed % 3 == 2 else {}))
    scores = frcnn.json(*call(sizes, annotations, results))
    assert_as_pycocotools(scores, tmp_path / "truth.json", tmp_path / "results.json")


def test_every_polygon_has_exactly_pycocotools_pixels(frcnn, call):
    """Each is a crowd, and each pixel a detection, which is false unless it lies inside."""
    random, size = np.random.default_rng(0), [9, 11]
    annotations, results = [], []
    for image_id in range(300):
        polygon = [random.uniform(-3, 13, 2 * random.integers(3, 7)).round(random.integers(3)).tolist()]
        annotations.append(
            {"image_id": image_id, "segmentation": polygon, "bbox": [-3, -3, 16, 16], "iscrowd": 1}
        )
        for pixel, is_inside in zip(
            np.eye(99).reshape(-1, *size), decode(polygon, size).ravel(), strict=True
        ):
            results.append(
                {"image_id": image_id, "segmentation": encode(pixel), "score": 0.9 if is_inside else 0.5}
            )
    annotations.append({"category_id": 2, "segmentation": [[0, 0, 9, 0, 9, 9]], "bbox": [0, 0, 9, 9]})
    arguments = call([size] * 300, annotations, results)
    outside = sum(result["score"] == 0.5 for result in results)
    false = [frcnn.json(*arguments, "--min-score", least)["errors"]["background"] for least in (0.7, 0.3)]
    assert false == [0, outside]


def test_cocos_reference_results(frcnn, test_data):
    truth, results = (
        test_data / f"coco_eval_reference/instances_val2014_{name}.json"
        for name in ("100", "fakesegm100_results")
    )
    assert_as_pycocotools(frcnn.json("score", results, "--data", truth, "--iou", "masks"), truth, results)
    frcnn.refuses("score", results, "--data", truth, naming=["bbox", "--iou masks"])


def test_an_object_with_only_a_box_is_neither_missed_nor_found(frcnn, call, tmp_path):
    annotations = [{"bbox": [10, 10, 20, 20], "segmentation": BOX}, {"bbox": [50, 50, 30, 30]}]
    results = [{"segmentation": BOX}, {"segmentation": [[55, 55, 70, 55, 70, 70]], "score": 0.9}]
    scores = frcnn.json(*call([(90, 90)], annotations, results), "--report", tmp_path / "report.html")
    assert (scores["AP"], scores["objects"]) == (pytest.approx(1), 1)
    assert "IoU of masks" in (tmp_path / "report.html").read_text()


@pytest.mark.parametrize(
    ("result", "naming"),
    [
        ({"bbox": [0, 0, 5, 5]}, ["detection 2", "segmentation"]),
        ({"segmentation": encode(np.ones((40, 50)))}, ["detection 2", "50x40", "90x90"]),
        ({"segmentation": {"size": [90, 90], "counts": [3]}}, ["detection 2", "cover 3"]),
        ({"segmentation": [[1, 2, 3]]}, ["detection 2", "3 numbers"]),
    ],
)
def test_a_result_without_a_fitting_mask_is_refused(frcnn, call, result, naming):
    truth = [{"bbox": [10, 10, 20, 20], "segmentation": BOX}]
    frcnn.refuses(*call([(90, 90)], truth, [{"segmentation": BOX}, result]), naming=naming)


def test_labels_without_masks_and_an_unknown_measure_are_refused(frcnn, call):
    arguments = call([(90, 90)], [{"bbox": [10, 10, 20, 20]}], [{"segmentation": BOX}])
    frcnn.refuses(*arguments, naming=["no masks"])
    frcnn.refuses(*arguments[:-1], "segm", naming=["segm", "boxes, masks, keypoints or rotated"])
