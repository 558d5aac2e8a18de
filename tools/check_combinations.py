#!/usr/bin/env python3
"""Draws combinations of model, loss and precision keys, and trains each for two steps on generated data.

    tools/check_combinations.py [--count 200] [--first 0] [--program build/bin/frcnn]

Each must take two finite steps, or be refused before any work with status 2 and the name of a key.
"""

import argparse
import json
import math
import os
import random
import subprocess
import tempfile
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

# A key keeps the recipe's value half of the time.
CHOICES: dict[str, list[object]] = {
    "model.backbone": ["resnet18", "resnet50", "resnext50_32x4d", "convnext_atto", "convnext_nano"],
    "model.neck": ["fpn", "c4"],
    "model.norm": ["frozen", "batch", "group"],
    "model.frozen_stages": [0, 1, 3, 5],
    "model.rpn_convolutions": [2, 3],
    "model.class_agnostic_boxes": ["true", "false"],
    "model.box_stages": [1, 2, 3],
    "model.anchors.sizes": ["auto", "8,16,32,64,128"],
    "model.anchors.ratios": ["1", "0.25,1,4"],
    "model.anchors.rounded": ["true"],
    "model.pooling.mode": ["align", "max"],
    "model.pooling.size": [1, 2, 3, 14],
    "model.pooling.sampling_ratio": [1, 2],
    "model.pooling.aligned": ["false"],
    "model.stride_in_1x1": ["true"],
    "input.resampling": ["antialiased"],
    "test.cascade_scores": ["probabilities"],
    "model.pooling.margin": [0, 0.5],
    "loss.box": ["smooth_l1", "giou"],
    "loss.quality": [0, 0.5, 2],
    "loss.divisor": ["sampled"],
    "loss.class_weights.scheme": ["inverse_frequency", "effective_number"],
    "train.precision": ["fp32", "bf16", "fp16"],
    "test.precision": ["fp32", "bf16", "fp16"],
    "train.optimizer": ["sgd"],
    "train.ema": [0.9],
    "train.accumulate": [1, 2],
    "train.clip_norm": [0],
    "cpu.winograd": ["always", "never"],
}
# These suit only some of the above, and are drawn less often.
RARE_CHOICES: dict[str, list[object]] = {
    "model.head_norm": ["frozen", "batch", "group"],
    "model.head_convolutions": [1, 2],
    "model.stochastic_depth": [0.3],
    "train.batch_size": [1],
}
SIZES = [(32, 32), (32, 64), (64, 96), (64, 96)]
SMALL = """model.weights=none train.steps=2 train.log_every=1 train.batch_size=2 data.workers=1
train.rois.samples=8 train.proposals.count=16 test.proposals.count=16 model.head_channels=32
train.validation_loss_images=1"""


def draw(seed: int) -> list[str]:
    """A config's name and its overrides."""
    chance = random.Random(seed)
    short_side, max_side = chance.choice(SIZES)
    words = [chance.choice(["tiny", "small"]), *SMALL.split()]
    words += [f"input.short_side={short_side}", f"input.max_side={max_side}"]
    words += [f"model.width={chance.choice([16, 32])}", f"model.fpn_channels={chance.choice([8, 32])}"]
    for table, share in (CHOICES, 0.5), (RARE_CHOICES, 0.15):
        words += [
            f"{key}={chance.choice(values)}" for key, values in table.items() if chance.random() < share
        ]
    if chance.random() < 0.5:
        words += ["model.masks=true", f"model.mask_head.size={chance.choice([4, 10, 28])}"]
    if chance.random() < 0.3:
        words += ["model.keypoints=true", f"model.keypoint_head.size={chance.choice([16, 20, 56])}"]
    if chance.random() < 0.3:
        words += ["model.rotated=true", f"augment.rotation={chance.choice([0, 0.5])}"]
    return words


def judge(words: list[str], status: int, log: str, run: Path) -> str:
    """`trained`, `refused`, or else what went wrong."""
    message = log.partition("error: ")[2]
    if status == 2:
        names_a_key = any(word.partition("=")[0] in message for word in words[1:])
        return "refused" if names_a_key and not run.exists() else f"refused late or by no name: {message}"
    if status != 0:
        return f"status {status}: {message or log[-300:]}"
    rows = [json.loads(line) for line in (run / "metrics.jsonl").read_text().splitlines()]
    norms = [row["gradient_norm"] for row in rows if row["kind"] == "train" and row["skipped_steps"] == 0]
    is_finite = len(norms) == 2 and all(norm is not None and math.isfinite(norm) for norm in norms)
    return "trained" if is_finite else f"{len(norms)} of 2 steps were taken"


def attempt(program: Path, data: Path, seed: int) -> str:
    words = draw(seed)
    with tempfile.TemporaryDirectory() as scratch:
        run = Path(scratch) / "run"
        command = [str(program), "train", *words, "--data", str(data), "--out", str(run), "--device", "cpu"]
        done = subprocess.run(
            command, env={"OMP_NUM_THREADS": "1"} | os.environ, capture_output=True, text=True
        )
        verdict = judge(words, done.returncode, done.stderr, run)
    if verdict in ("trained", "refused"):
        return verdict
    print(f"seed {seed}: {verdict.strip()}\n    {' '.join(words)}", flush=True)
    return "failed"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--count", type=int, default=200)
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--jobs", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--program", type=Path, default=Path(__file__).parents[1] / "build/bin/frcnn")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch, ThreadPoolExecutor(arguments.jobs) as pool:
        data = Path(scratch) / "shapes"
        subprocess.run([arguments.program, "synth", data, "--images", "8"], check=True, capture_output=True)
        seeds = range(arguments.first, arguments.first + arguments.count)
        verdicts = Counter(pool.map(partial(attempt, arguments.program, data), seeds))
    print(", ".join(f"{verdicts[name]} {name}" for name in ("trained", "refused", "failed")))
    raise SystemExit(1 if verdicts["failed"] else 0)


if __name__ == "__main__":
    main()
