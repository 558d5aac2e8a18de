#!/usr/bin/env python3
"""Loads a generated file of COCO train2017's size with frcnn and with pycocotools.

Prints the time of each loader, without its start-up, and the peak memory of its whole process.
"""

import argparse
import json
import os
import random
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TextIO

IMAGES = 118_000
BOXES = 860_000
CLASSES = 80
ROOT = Path(__file__).resolve().parents[1]

PYCOCOTOOLS = """
import sys, time
from pycocotools.coco import COCO
start = time.perf_counter()
coco = COCO(sys.argv[1])
print(time.perf_counter() - start, len(coco.imgs), len(coco.anns))
"""


@dataclass
class Measurement:
    seconds: float
    megabytes: float


def image_entries(images: int) -> Iterator[str]:
    for image in range(images):
        name = f"{image:012}.jpg"
        yield (
            f'{{"license": 3,"file_name": "{name}","coco_url": "http://example.org/train2017/{name}",'
            '"height": 480,"width": 640,"date_captured": "2013-11-14 11:18:45",'
            f'"flickr_url": "http://example.org/7171/{image:010}_f3f2d2e4e8_z.jpg","id": {image}}}'
        )


def annotation_entries(images: int, boxes: int) -> Iterator[str]:
    """As in COCO, an image's annotations are scattered over the file, and polygons take most of the bytes."""
    rng = random.Random(0)
    polygons = [
        ",".join(f"{rng.uniform(0, 480):.2f}" for _ in range(2 * rng.randint(4, 51))) for _ in range(4096)
    ]
    for box in range(boxes):
        x, y, width, height = (rng.uniform(1, 239) for _ in range(4))
        yield (
            f'{{"segmentation": [[{rng.choice(polygons)}]],"area": {0.6 * width * height},"iscrowd": 0,'
            f'"image_id": {rng.randrange(images)},"bbox": [{x:.2f},{y:.2f},{width:.2f},{height:.2f}],'
            f'"category_id": {rng.randint(1, CLASSES)},"id": {box + 1}}}'
        )


def write_entries(file: TextIO, entries: Iterator[str]) -> None:
    for index, entry in enumerate(entries):
        file.write("," + entry if index else entry)


def generate(path: Path, images: int, boxes: int) -> None:
    categories = [{"id": index, "name": f"class {index}"} for index in range(1, CLASSES + 1)]
    with path.open("w") as file:
        file.write('{"info": {},"images": [')
        write_entries(file, image_entries(images))
        file.write('],"annotations": [')
        write_entries(file, annotation_entries(images, boxes))
        file.write(f'],"categories": {json.dumps(categories)}}}')


def measure(command: list[str], images: int, boxes: int) -> Measurement:
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        assert process.stdout is not None
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    if status != 0:
        sys.exit(f"{command[0]} failed")
    seconds, *counts = output.splitlines()[-1].split()
    if counts != [str(images), str(boxes)]:
        sys.exit(f"{command[0]} read {counts} images and boxes, not {images} and {boxes}")
    return Measurement(float(seconds), usage.ru_maxrss * 1024 / 1e6)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scale", type=float, default=1, help="multiplies the images and the boxes")
    parser.add_argument("--repeats", type=int, default=3, help="the fastest of this many runs counts")
    parser.add_argument("--no-peer", action="store_true", help="leave out pycocotools, as for --scale 10")
    parser.add_argument("--build", type=Path, default=ROOT / "build")
    arguments = parser.parse_args()
    images, boxes = round(IMAGES * arguments.scale), round(BOXES * arguments.scale)
    loaders = {"frcnn": [str(arguments.build / "bin" / "frcnn_load_annotations")]}
    if not arguments.no_peer:
        loaders["pycocotools"] = [sys.executable, "-c", PYCOCOTOOLS]

    results: dict[str, Measurement] = {}
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "instances.json"
        generate(path, images, boxes)
        print(f"{images} images, {boxes} boxes, {path.stat().st_size / 1e6:.0f} MB")
        for name, command in loaders.items():
            runs = [measure([*command, str(path)], images, boxes) for _ in range(arguments.repeats)]
            best = results[name] = min(runs, key=lambda run: run.seconds)
            print(f"{name:<12}{best.seconds:8.2f} s{best.megabytes:8.0f} MB")
    if not arguments.no_peer:
        ours, peer = results["frcnn"], results["pycocotools"]
        speedup, share = peer.seconds / ours.seconds, ours.megabytes / peer.megabytes
        print(f"frcnn is {speedup:.1f} times as fast, in {share:.0%} of the memory")


if __name__ == "__main__":
    main()
