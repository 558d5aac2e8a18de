"""Times frcnn's ONNX export of R50-FPN against torchvision's own, in ONNX Runtime on the CPU.

Both get the same seeded weights and image, must agree before they are timed, and take turns so that a
drifting machine slows both. Prints one JSON object.
"""

import argparse
import json
import statistics
import subprocess
import tempfile
import time
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
import torch
from torchvision.models.detection import FasterRCNN
from torchvision.models.detection.backbone_utils import resnet_fpn_backbone


def seeded_model(short_side: int, max_side: int) -> Any:
    torch.manual_seed(0)
    backbone = resnet_fpn_backbone(backbone_name="resnet50", weights=None)
    model = FasterRCNN(backbone, num_classes=81, min_size=short_side, max_size=max_side).eval()
    for name, tensor in model.state_dict().items():
        if name.endswith("bn3.weight"):
            tensor.fill_(0.1)  # Random residual branches would otherwise overflow.
        if name.endswith("cls_score.bias"):
            tensor[1:3] = 2.5  # Gives the last NMS two classes to work on.
    return model


def export_both(program: Path, folder: Path, planes: Any) -> dict[str, Path]:
    short_side, max_side = sorted(planes.shape[1:])
    model = seeded_model(short_side, max_side)
    weights, imported = folder / "weights.pth", folder / "model.safetensors"
    paths = {"frcnn": folder / "frcnn.onnx", "torchvision": folder / "torchvision.onnx"}
    torch.save(model.state_dict(), weights)
    config = [f"input.short_side={short_side}", f"input.max_side={max_side}", "--config=torchvision_r50_fpn"]
    subprocess.run([program, "import", weights, *config, "--out", imported], check=True)
    subprocess.run([program, "export", imported, "--format=onnx", "--out", paths["frcnn"]], check=True)
    with warnings.catch_warnings(), torch.no_grad():
        warnings.simplefilter("ignore")
        torch.onnx.export(
            model,
            ([torch.from_numpy(planes)],),
            paths["torchvision"],
            input_names=["image"],
            output_names=["boxes", "labels", "scores"],
            dynamic_axes={"image": {1: "height", 2: "width"}},
            opset_version=17,
            dynamo=False,
        )
    return paths


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--program", type=Path, default=Path(__file__).parents[1] / "build/bin/frcnn")
    parser.add_argument("--size", type=int, nargs=2, default=[800, 1333], metavar=("HEIGHT", "WIDTH"))
    parser.add_argument("--threads", type=int, default=torch.get_num_threads())
    parser.add_argument("--runs", type=int, default=10)
    arguments = parser.parse_args()

    pixels = np.random.default_rng(0).integers(0, 256, (*arguments.size, 3), dtype=np.uint8)
    inputs = {"frcnn": pixels, "torchvision": pixels.transpose(2, 0, 1).astype(np.float32, order="C") / 255}
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = arguments.threads
    with tempfile.TemporaryDirectory() as folder:
        paths = export_both(arguments.program, Path(folder), inputs["torchvision"])
        sessions = {
            name: onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
            for name, path in paths.items()
        }

    def scores(name: str) -> Any:
        return sessions[name].run(["scores"], {"image": inputs[name]})[0]

    np.testing.assert_allclose(scores("frcnn"), scores("torchvision"), atol=1e-3, equal_nan=False)
    times: dict[str, list[float]] = {name: [] for name in sessions}
    for _ in range(arguments.runs):
        for name, samples in times.items():
            start = time.perf_counter()
            scores(name)
            samples.append(1e3 * (time.perf_counter() - start))
    report = {"onnxruntime": onnxruntime.__version__, "threads": arguments.threads, "size": arguments.size}
    for name, samples in times.items():
        report[name] = {"median_ms": round(statistics.median(samples), 1), "min_ms": round(min(samples), 1)}
    print(json.dumps(report))


if __name__ == "__main__":
    main()
