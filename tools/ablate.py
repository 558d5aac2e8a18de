#!/usr/bin/env python3
"""Trains a config and variants of it, and prints a Markdown table of their final validation AP.

    tools/ablate.py r50_fpn train.epochs=20 --data DATA --out runs/ablation --seeds 3 \\
        --variant augment.zoom=1,1 --variant 'augment.mosaic=0.5 train.epochs=8'

It can be stopped and started again, with more variants or seeds too: finished runs are not repeated.
"""

import argparse
import json
import os
import re
import statistics
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path


def measure(arguments: argparse.Namespace, variant: str, seed: int) -> list[float]:
    """AP, AP50 and the AP of each class of `--classes`, in percent."""
    folder = arguments.out / re.sub(r"[^\w.=,+-]+", "_", f"{variant or 'base'} seed={seed}")
    scores_file = folder / "scores.json"
    if not scores_file.exists():
        threads = {"OMP_NUM_THREADS": str(max(1, len(os.sched_getaffinity(0)) // arguments.jobs))}

        def frcnn(*words: str | Path) -> str:
            done = subprocess.run(
                [arguments.program, *words], env=threads | os.environ, capture_output=True, text=True
            )
            if done.returncode != 0:
                raise SystemExit(f"{folder}: {done.stderr}")
            return done.stdout

        keys = [*arguments.config, *variant.split(), f"train.seed={seed}"]
        frcnn("train", *keys, "--data", arguments.data, "--out", folder, "--resume")
        scores_file.write_text(frcnn("eval", folder / "last.safetensors", "--json"))
    scores = json.loads(scores_file.read_text())
    of_classes = [scores["per_class"][name]["AP"] for name in arguments.classes]
    return [100 * (value or 0) for value in (scores["AP"], scores["AP50"], *of_classes)]


def cell(values: tuple[float, ...]) -> str:
    spread = f" ± {statistics.stdev(values):.1f}" if len(values) > 1 else ""
    return f"{statistics.mean(values):.1f}{spread}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("config", nargs="+", help="a config, and overrides for every run")
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--out", type=Path, required=True, help="one folder for each config and dataset")
    parser.add_argument("--variant", action="append", default=[], help="overrides, parted by spaces")
    parser.add_argument("--classes", nargs="+", default=[], help="classes that get a column")
    parser.add_argument("--seeds", type=int, default=1)
    parser.add_argument("--jobs", type=int, default=1, help="runs at a time")
    parser.add_argument("--program", type=Path, default=Path(__file__).parents[1] / "build/bin/frcnn")
    arguments = parser.parse_args()

    columns = ["change", "AP", "AP50", *arguments.classes]
    print("|", " | ".join(columns), "|\n" + "|---" * len(columns) + "|")
    with ThreadPoolExecutor(arguments.jobs) as pool:
        runs = {
            variant: [pool.submit(measure, arguments, variant, seed) for seed in range(arguments.seeds)]
            for variant in dict.fromkeys(["", *arguments.variant])
        }
        for variant, seeds in runs.items():
            cells = [cell(values) for values in zip(*(run.result() for run in seeds), strict=True)]
            print("|", " | ".join([f"`{variant}`" if variant else "none", *cells]), "|", flush=True)


if __name__ == "__main__":
    main()
