"""Times `frcnn score` beside pycocotools and faster-coco-eval on generated data of COCO's shape.

    .venv/bin/python tools/bench_score.py [--images 5000] [--detections 100] [--iou masks]

Each time covers reading both files and computing the twelve numbers, which must agree. That of frcnn also
covers starting the program and analysing the errors; those of the peers leave out Python's start and imports.
"""

import argparse
import contextlib
import io
import json
import math
import random
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import faster_coco_eval
from pycocotools import mask as coco_mask
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

METRICS = ["AP", "AP50", "AP75", "APs", "APm", "APl", "AR1", "AR10", "AR100", "ARs", "ARm", "ARl"]
CLASSES = 80
WIDTH, HEIGHT = 640, 480

Entry = dict[str, Any]


def random_object(rng: random.Random, image_id: int) -> Entry:
    width, height = (8 * 50 ** rng.random() for _ in range(2))
    box = [rng.uniform(0, WIDTH - width), rng.uniform(0, HEIGHT - height), width, height]
    # A few classes are far more common than the rest.
    return {"image_id": image_id, "category_id": int((CLASSES + 1) ** rng.random()), "bbox": box}


def detection_near(rng: random.Random, target: Entry) -> Entry:
    x, y, width, height = target["bbox"]
    error = rng.uniform(0.02, 0.4)
    box = [x + width * rng.gauss(0, error), y + height * rng.gauss(0, error)]
    box += [side * rng.lognormvariate(0, error) for side in (width, height)]
    return target | {"bbox": box, "score": rng.uniform(0.5, 1) * (1 - 2 * error)}


def outline_in(rng: random.Random, box: list[float]) -> list[list[float]]:
    """A rough ellipse with about as many corners as COCO's polygons have."""
    x, y, width, height = box
    values = []
    for corner in range(24):
        radius, angle = rng.uniform(0.43, 0.5), corner * math.tau / 24
        values += [
            x + width * (0.5 + radius * math.cos(angle)),
            y + height * (0.5 + radius * math.sin(angle)),
        ]
    return [[round(value, 2) for value in values]]


def add_masks(rng: random.Random, annotations: list[Entry], found: list[Entry]) -> None:
    for entry in annotations:
        entry["segmentation"] = outline_in(rng, entry["bbox"])
    for entry in found:
        (runs,) = coco_mask.frPyObjects(outline_in(rng, entry.pop("bbox")), HEIGHT, WIDTH)
        entry["segmentation"] = runs | {"counts": runs["counts"].decode()}


def write_case(truth: Path, results: Path, images: int, detections: int, iou: str) -> None:
    rng = random.Random(0)
    annotations: list[Entry] = []
    found: list[Entry] = []
    for image_id in range(1, images + 1):
        objects = [random_object(rng, image_id) for _ in range(rng.randint(1, 14))]
        for entry in objects:
            area, crowd = entry["bbox"][2] * entry["bbox"][3], int(rng.random() < 0.01)
            annotations.append(entry | {"id": len(annotations) + 1, "area": area, "iscrowd": crowd})
        for _ in range(detections):
            if rng.random() < 0.4:
                found.append(detection_near(rng, rng.choice(objects)))
            else:
                found.append(random_object(rng, image_id) | {"score": rng.uniform(0.05, 0.4)})
    if iou == "masks":
        add_masks(rng, annotations, found)
    coco = {
        "info": {},
        "images": [
            {"id": n + 1, "file_name": f"{n}.jpg", "width": WIDTH, "height": HEIGHT} for n in range(images)
        ],
        "categories": [{"id": n + 1, "name": f"class {n}"} for n in range(CLASSES)],
        "annotations": annotations,
    }
    truth.write_text(json.dumps(coco))
    results.write_text(json.dumps(found))


def score_with_frcnn(program: Path, truth: Path, results: Path, iou: str) -> list[float]:
    done = subprocess.run(
        [program, "score", results, "--data", truth, "--iou", iou, "--json"], capture_output=True, text=True
    )
    if done.returncode != 0:
        raise SystemExit(done.stderr)
    scores = json.loads(done.stdout)
    return [-1 if scores[name] is None else scores[name] for name in METRICS]


def score_with_peer(
    dataset_type: Any, evaluation_type: Any, truth: Path, results: Path, iou: str
) -> list[float]:
    with contextlib.redirect_stdout(io.StringIO()):
        dataset = dataset_type(str(truth))
        evaluation = evaluation_type(
            dataset, dataset.loadRes(str(results)), "segm" if iou == "masks" else "bbox"
        )
        evaluation.evaluate()
        evaluation.accumulate()
        evaluation.summarize()
    return list(evaluation.stats[: len(METRICS)])


def median_seconds(name: str, score: Callable[[], list[float]], expected: list[float], repeats: int) -> float:
    seconds = []
    for _ in range(repeats):
        start = time.perf_counter()
        scores = score()
        seconds.append(time.perf_counter() - start)
        if not all(abs(got - want) <= 1e-9 for got, want in zip(scores, expected, strict=True)):
            raise SystemExit(f"{name} gives {scores}, and frcnn {expected}")
    return statistics.median(seconds)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--images", type=int, default=5000)
    parser.add_argument("--detections", type=int, default=100, help="in each image")
    parser.add_argument("--iou", choices=["boxes", "masks"], default="boxes")
    parser.add_argument("--repeats", type=int, default=3, help="runs of each scorer; the median is shown")
    parser.add_argument("--program", type=Path, default=Path(__file__).parents[1] / "build/bin/frcnn")
    options = parser.parse_args()

    scorers = {
        "frcnn score": partial(score_with_frcnn, options.program),
        "faster-coco-eval": partial(score_with_peer, faster_coco_eval.COCO, faster_coco_eval.COCOeval_faster),
        "pycocotools": partial(score_with_peer, COCO, COCOeval),
    }
    with tempfile.TemporaryDirectory() as folder:
        files = Path(folder, "truth.json"), Path(folder, "results.json")
        write_case(*files, options.images, options.detections, options.iou)
        expected = score_with_frcnn(options.program, *files, options.iou)
        print(f"{options.images} images with {options.detections} detections each, AP {expected[0]:.4f}")
        seconds: dict[str, float] = {}
        for name, scorer in scorers.items():
            seconds[name] = median_seconds(
                name, partial(scorer, *files, options.iou), expected, options.repeats
            )
            print(
                f"{name:<18}{seconds[name]:8.2f} s{seconds[name] / seconds['frcnn score']:8.1f}x", flush=True
            )


if __name__ == "__main__":
    main()
