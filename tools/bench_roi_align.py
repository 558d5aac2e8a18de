"""Times ROIAlign on the CPU in frcnn, torchvision and ONNX Runtime, on one thread and on all.

The work is a step's at batch 2 and 800 x 1344: 512 ROIs an image from four maps of 256 channels.
A matrix product shows what the machine's threads can give. Prints one JSON line for each number of threads.
"""

import json
import os
import statistics
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import onnxruntime
import torch
from onnx import TensorProto, helper
from torchvision.ops import MultiScaleRoIAlign
from torchvision.ops.poolers import LevelMapper

BATCH, ROIS = 2, 512


def median_ms(call: Callable[[], object], runs: int) -> float:
    call()
    samples = []
    for _ in range(runs):
        start = time.perf_counter()
        call()
        samples.append(time.perf_counter() - start)
    return round(1e3 * statistics.median(samples), 2)


def gains(calls: dict[str, Callable[[], object]], threads: int) -> dict[str, float]:
    """The time on one thread over that on `threads`. They take turns, since machines drift."""
    ratios: dict[str, list[float]] = {name: [] for name in calls}
    for _ in range(15):
        for name, call in calls.items():
            torch.set_num_threads(1)
            alone = median_ms(call, 1)
            torch.set_num_threads(threads)
            ratios[name].append(alone / median_ms(call, 1))
    return {f"{name}_gain": round(statistics.median(values), 2) for name, values in ratios.items()}


def random_boxes() -> Any:
    """Sides log-uniform from 16 to 600 px, from 1:2 to 2:1, inside the image."""
    side = torch.empty(BATCH, ROIS, 1).uniform_(4, 9.23).exp2()
    stretch = torch.empty(BATCH, ROIS, 1).uniform_(-0.5, 0.5).exp2()
    frame = torch.tensor([1333, 800])
    size = torch.cat([side * stretch, side / stretch], 2).minimum(frame - 1)
    corner = torch.rand(BATCH, ROIS, 2) * (frame - size)
    return torch.cat([corner, corner + size], 2)


def onnx_runtime_pooler(maps: list[Any], boxes: Any, levels: Any, threads: int) -> Callable[[], Any]:
    """One RoiAlign node for each level. Splitting the ROIs by level and joining the results are not timed."""
    feeds: dict[str, Any] = {}
    nodes = []
    for level, features in enumerate(maps):
        chosen = (levels == level).nonzero()[:, 0]
        inputs = {"map": features.detach(), "rois": boxes.flatten(0, 1)[chosen], "images": chosen // ROIS}
        named = {f"{name}{level}": tensor.numpy() for name, tensor in inputs.items()}
        feeds |= named
        settings = {
            "output_height": 7,
            "output_width": 7,
            "sampling_ratio": 2,
            "spatial_scale": 0.25 / 2**level,
        }
        corners = {"coordinate_transformation_mode": "output_half_pixel"}
        nodes.append(helper.make_node("RoiAlign", list(named), [f"pooled{level}"], **settings, **corners))
    graph = helper.make_graph(
        nodes,
        "pool",
        [
            helper.make_tensor_value_info(n, helper.np_dtype_to_tensor_dtype(a.dtype), a.shape)
            for n, a in feeds.items()
        ],
        [helper.make_tensor_value_info(node.output[0], TensorProto.FLOAT, None) for node in nodes],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    return lambda: session.run(None, feeds)


def measure(threads: int) -> dict[str, float]:
    torch.manual_seed(0)
    torch.set_num_threads(threads)
    boxes = random_boxes()
    levels = LevelMapper(2, 5)(list(boxes))
    maps = [torch.randn(BATCH, 256, 200 >> i, 336 >> i, requires_grad=True) for i in range(4)]
    our_maps = [m.detach().contiguous(memory_format=torch.channels_last).requires_grad_() for m in maps]
    pooler = MultiScaleRoIAlign(list("0123"), 7, 2)

    def ours() -> Any:
        return torch.ops.frcnn.multilevel_roi_align(
            our_maps, boxes, output_size=7, sampling_ratio=2, aligned=False
        )

    def theirs() -> Any:
        return pooler(dict(zip("0123", maps, strict=True)), list(boxes), [(800, 1344)] * BATCH)

    expected = theirs().detach()
    torch.testing.assert_close(ours(), expected, rtol=0, atol=1e-3)
    upstream = torch.randn_like(expected)
    our_upstream = upstream.contiguous(memory_format=torch.channels_last)
    matrix = torch.randn(2048, 2048)
    calls: dict[str, Callable[[], object]] = {
        "matmul": lambda: matrix @ matrix,
        "frcnn_forward": ours,
        "frcnn_forward_backward": lambda: torch.autograd.grad(ours(), our_maps, our_upstream),
    }
    row = {
        "threads": threads,
        **{f"{name}_ms": median_ms(call, 15) for name, call in calls.items()},
        **(gains(calls, threads) if threads > 1 else {}),
        "torchvision_forward_ms": median_ms(theirs, 3),
        "torchvision_forward_backward_ms": median_ms(
            lambda: torch.autograd.grad(theirs(), maps, upstream), 3
        ),
    }
    runtime = onnx_runtime_pooler(maps, boxes, levels, threads)
    for level, pooled in enumerate(runtime()):
        torch.testing.assert_close(torch.from_numpy(pooled), expected[levels == level], rtol=0, atol=1e-3)
    return row | {"onnxruntime_forward_ms": median_ms(runtime, 9)}


if __name__ == "__main__":
    torch.ops.load_library(Path(__file__).resolve().parents[1] / "build/lib/libfrcnn_ops.so")
    for count in sorted({1, len(os.sched_getaffinity(0))}):
        print(json.dumps(measure(count)), flush=True)
