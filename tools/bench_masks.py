"""Times Mask R-CNN R50-FPN at 800 x 1333 on the CPU, in frcnn and in a tuned torchvision.

    .venv/bin/python tools/bench_masks.py [--rounds 3] [--precision fp32]

Both sides have 80 classes and random weights. A step has two images with seven ellipses each. Inference goes
as far as the runs of 100 masks. torchvision gets channels-last tensors and a fused optimizer, and its images
and masks are in memory already. The sides take turns, and each ratio is the median over the rounds.
"""

import argparse
import json
import statistics
import subprocess
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from pycocotools import mask as coco_mask
from torchvision.models.detection import MaskRCNN
from torchvision.models.detection.backbone_utils import resnet_fpn_backbone

HEIGHT, WIDTH, CLASSES, OBJECTS, BATCH = 800, 1333, 80, 7, 2


def new_model() -> Any:
    torch.manual_seed(0)
    backbone = resnet_fpn_backbone(backbone_name="resnet50", weights=None, trainable_layers=3)
    model = MaskRCNN(backbone, 1 + CLASSES)
    state = model.state_dict()
    # As in `frcnn bench`, the maps stay finite and two classes pass the score threshold.
    for name in filter(lambda name: name.endswith("bn3.weight"), state):
        state[name].fill_(0.1)
    state["roi_heads.box_predictor.cls_score.bias"][1:3] = 2.5
    model.backbone.register_forward_pre_hook(
        lambda _, inputs: inputs[0].to(memory_format=torch.channels_last)
    )
    return model.to(memory_format=torch.channels_last)


def new_target() -> dict[str, torch.Tensor]:
    """With the sizes of the objects of `frcnn bench`."""
    frame = torch.tensor([WIDTH, HEIGHT])
    stretch = 2 ** (torch.rand(OBJECTS, 1) - 0.5)
    sides = 16 * (600 / 16) ** torch.rand(OBJECTS, 1) * stretch ** torch.tensor([1, -1])
    sides = sides.minimum(frame - 1)
    corners = torch.rand(OBJECTS, 2) * (frame - sides)
    pixels = torch.stack(torch.meshgrid(torch.arange(WIDTH), torch.arange(HEIGHT), indexing="xy"), 2)
    offsets = (pixels + 0.5 - corners[:, None, None]) / sides[:, None, None] - 0.5
    return {
        "boxes": torch.cat([corners, corners + sides], 1),
        "labels": 1 + torch.randint(CLASSES, [OBJECTS]),
        "masks": (offsets.norm(dim=3) < 0.5).byte(),
    }


def peer_step(in_bf16: bool) -> Callable[[], None]:
    model = new_model().train()
    optimizer = torch.optim.SGD([p for p in model.parameters() if p.requires_grad], 1e-4, 0.9, fused=True)
    images, targets = list(torch.rand(BATCH, 3, HEIGHT, WIDTH)), [new_target() for _ in range(BATCH)]

    def step() -> None:
        optimizer.zero_grad()
        with torch.autocast("cpu", enabled=in_bf16):
            loss: Any = sum(model(images, targets).values())
        loss.backward()
        optimizer.step()

    return step


def peer_inference(in_bf16: bool) -> Callable[[], None]:
    model, image = new_model().eval(), torch.rand(3, HEIGHT, WIDTH)

    def infer() -> None:
        with torch.no_grad(), torch.autocast("cpu", enabled=in_bf16):
            masks = model([image])[0]["masks"][:, 0] > 0.5
        if len(coco_mask.encode(masks.transpose(1, 2).contiguous().numpy().T)) != 100:
            raise SystemExit("torchvision has not found 100 objects")

    return infer


def milliseconds(work: Callable[[], None]) -> float:
    start = time.perf_counter()
    work()
    return 1e3 * (time.perf_counter() - start)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--precision", choices=["fp32", "bf16"], default="fp32")
    parser.add_argument("--program", type=Path, default=Path(__file__).parents[1] / "build/bin/frcnn")
    options = parser.parse_args()
    keys = ["model.masks=true", f"train.precision={options.precision}", f"test.precision={options.precision}"]
    for job, peer, batch, field in (
        ("train", peer_step, BATCH, "step_ms"),
        ("infer", peer_inference, 1, "p50_ms"),
    ):
        command = [options.program, "bench", job, *keys, "--batch", str(batch), "--device", "cpu", "--json"]
        work = peer(options.precision == "bf16")
        work()
        pairs = []
        for _ in range(options.rounds):
            (row,) = json.loads(subprocess.check_output(command))
            pairs.append((row[field], milliseconds(work)))
        ours, theirs = (statistics.median(side) for side in zip(*pairs, strict=True))
        ratio = statistics.median(peers / own for own, peers in pairs)
        print(f"{job}: frcnn {ours:.0f} ms, torchvision {theirs:.0f} ms, {ratio:.2f}x", flush=True)


if __name__ == "__main__":
    main()
