#!/usr/bin/env python3
"""Trains `small` and Ultralytics' smallest YOLO on one dataset, and prints a Markdown table of validation AP
against CPU seconds, with the time of inference.

    python3 -m venv yolo-env && yolo-env/bin/pip install ultralytics
    tools/compare_yolo.py DATA --yolo yolo-env/bin/yolo --out runs/rivals --epochs 8 --yolo-epochs 20

Ultralytics is under the AGPL, so it lives in an environment of its own and is only run as a program. Both
sides get one thread and the same longer side, and `frcnn score` scores both. Finished runs are not repeated.
"""

import argparse
import json
import os
import re
import resource
import subprocess
from collections.abc import Callable
from dataclasses import asdict, dataclass
from pathlib import Path

ENVIRONMENT = os.environ | {"OMP_NUM_THREADS": "1", "YOLO_OFFLINE": "1"}


@dataclass
class Result:
    ap: float
    ap50: float
    cpu_seconds: float
    inference_ms: float


def run(*command: object) -> str:
    done = subprocess.run(list(map(str, command)), env=ENVIRONMENT, capture_output=True, text=True)
    if done.returncode != 0:
        raise SystemExit(done.stdout + done.stderr)
    return done.stdout


def cpu_seconds(*command: object) -> float:
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    run(*command)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def write_yolo_dataset(coco: Path, folder: Path) -> None:
    """Images are named by their ids, which Ultralytics then gives in its results."""
    names: list[str] = []
    for split in ("train", "val"):
        labels = json.loads((coco / f"{split}.json").read_text())
        names = [entry["name"] for entry in labels["categories"]]
        numbers = {entry["id"]: number for number, entry in enumerate(labels["categories"])}
        images = {image["id"]: image for image in labels["images"]}
        rows = dict.fromkeys(images, "")
        for entry in labels["annotations"]:
            x, y, w, h = entry["bbox"]
            width, height = (images[entry["image_id"]][side] for side in ("width", "height"))
            shares = (x + w / 2) / width, (y + h / 2) / height, w / width, h / height
            rows[entry["image_id"]] += " ".join(map(str, [numbers[entry["category_id"]], *shares])) + "\n"
        for kind in ("images", "labels"):
            (folder / kind / split).mkdir(parents=True)
        for number, image in images.items():
            source = (coco / image["file_name"]).resolve()
            (folder / "images" / split / f"{number}{source.suffix}").symlink_to(source)
            (folder / "labels" / split / f"{number}.txt").write_text(rows[number])
    description = {"path": str(folder), "train": "images/train", "val": "images/val", "names": names}
    (folder / "data.yaml").write_text(json.dumps(description))


def measure_yolo(arguments: argparse.Namespace, folder: Path, epochs: int) -> Result:
    data = arguments.out / "yolo_data/data.yaml"
    if not data.exists():
        run(arguments.program, "check", arguments.data, "--to-coco", arguments.out / "coco")
        write_yolo_dataset(arguments.out / "coco", data.parent)
    shared = [
        f"data={data}",
        f"imgsz={arguments.size}",
        "device=cpu",
        "plots=False",
        f"project={folder}",
        "exist_ok=True",
    ]
    # By default it takes one step for 64 images, which leaves a small dataset with very few.
    recipe = [
        f"epochs={epochs}",
        "batch=8",
        "nbs=8",
        "val=False",
        "workers=0",
        f"close_mosaic={epochs // 10}",
    ]
    model = "model=yolo26n.yaml" if arguments.from_scratch else "model=yolo26n.pt"
    seconds = cpu_seconds(arguments.yolo, "detect", "train", model, *recipe, *shared, "name=train")
    weights = folder / "train/weights/last.pt"
    log = run(
        arguments.yolo, "detect", "val", f"model={weights}", "batch=1", "save_json=True", *shared, "name=val"
    )
    categories = json.loads((arguments.out / "coco/val.json").read_text())["categories"]
    found = json.loads((folder / "val/predictions.json").read_text())
    results = [
        {key: row[key] for key in ("image_id", "bbox", "score")}
        | {"category_id": categories[row["category_id"] - 1]["id"]}
        for row in found
    ]
    (folder / "results.json").write_text(json.dumps(results))
    scores = json.loads(
        run(
            arguments.program,
            "score",
            folder / "results.json",
            "--data",
            arguments.out / "coco/val.json",
            "--json",
        )
    )
    stages = re.findall(r"([\d.]+)ms (?:preprocess|inference|postprocess)", log)
    return Result(scores["AP"], scores["AP50"], seconds, sum(map(float, stages)))


def measure_small(arguments: argparse.Namespace, folder: Path, epochs: int) -> Result:
    size = [f"input.short_side={arguments.size * 3 // 4}", f"input.max_side={arguments.size}"]
    keys = [*size, f"train.epochs={epochs}", "train.validate_every=1000000000"]
    keys += ["model.weights=none"] if arguments.from_scratch else []
    seconds = cpu_seconds(
        arguments.program,
        "train",
        "small",
        *keys,
        "--data",
        arguments.data,
        "--out",
        folder,
        "--device",
        "cpu",
    )
    model = folder / "last.safetensors"
    scores = json.loads(run(arguments.program, "eval", model, "--device", "cpu", "--json"))
    (speed,) = json.loads(
        run(arguments.program, "bench", "infer", "small", *size, "--device", "cpu", "--json")
    )
    return Result(scores["AP"], scores["AP50"], seconds, speed["mean_ms"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--yolo", type=Path, required=True, help="Ultralytics' `yolo` program")
    parser.add_argument(
        "--out",
        type=lambda text: Path(text).resolve(),
        required=True,
        help="one folder for each dataset and size",
    )
    parser.add_argument("--size", type=int, default=256, help="the longer side of the input")
    parser.add_argument("--epochs", type=int, nargs="*", default=[], help="of each run of `small`")
    parser.add_argument("--yolo-epochs", type=int, nargs="*", default=[])
    parser.add_argument("--from-scratch", action="store_true", help="no pretrained weights on either side")
    parser.add_argument("--program", type=Path, default=Path(__file__).parents[1] / "build/bin/frcnn")
    arguments = parser.parse_args()

    sides: list[tuple[str, Callable[[argparse.Namespace, Path, int], Result], list[int]]] = [
        ("small", measure_small, arguments.epochs),
        ("yolo26n", measure_yolo, arguments.yolo_epochs),
    ]
    print("| model | epochs | AP | AP50 | CPU seconds | inference, ms |\n" + "|---" * 6 + "|")
    for name, measure, lengths in sides:
        for epochs in lengths:
            folder = arguments.out / f"{name}_{epochs}{'_from_scratch' if arguments.from_scratch else ''}"
            if not (folder / "result.json").exists():
                (folder / "result.json").write_text(json.dumps(asdict(measure(arguments, folder, epochs))))
            result = Result(**json.loads((folder / "result.json").read_text()))
            print(
                f"| {name} | {epochs} | {100 * result.ap:.1f} | {100 * result.ap50:.1f} "
                f"| {result.cpu_seconds:.0f} | {result.inference_ms:.1f} |",
                flush=True,
            )


if __name__ == "__main__":
    main()
