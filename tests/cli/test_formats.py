"""Run folders of every released format still open, whole.

formats/N.json holds what a real last.safetensors of format N said: its metadata, and its tensors' names and
shapes. Only the tensors' values are made up here. Such a file is never edited; a new format adds one.
"""

import json
import shutil
from pathlib import Path

import pytest
import torch
from PIL import Image
from safetensors import safe_open
from safetensors.torch import load_file, save_file

FORMATS = sorted((Path(__file__).parent / "formats").glob("*.json"))


def write_dataset(folder):
    """The data that the recorded runs were trained on."""
    for split in ("train", "val"):
        (folder / split).mkdir(parents=True)
        images = [{"id": n, "file_name": f"{n}.png", "width": 64, "height": 48} for n in range(4)]
        boxes = [
            {"id": n, "image_id": n, "category_id": 1 + n % 2 * 6, "bbox": [n, 8, 30, 20]} for n in range(4)
        ]
        classes = [{"id": 1, "name": "gull"}, {"id": 7, "name": "tern"}]
        labels = {"images": images, "annotations": boxes, "categories": classes}
        (folder / split / "_annotations.coco.json").write_text(json.dumps(labels))
        for image in images:
            Image.linear_gradient("L").resize((64, 48)).save(folder / split / image["file_name"])


def write_run(folder, record):
    torch.manual_seed(0)
    tensors = {name: 0.05 * torch.rand(shape) for name, shape in record["weights"].items()}
    tensors |= {name: tensor - 0.025 for name, tensor in tensors.items() if tensor.ndim > 1}
    for prefix in record["state_prefixes"]:
        trained = (name for name in record["weights"] if ".running_" not in name)
        tensors |= {prefix + name: 0.05 * torch.rand(record["weights"][name]) for name in trained}
    folder.mkdir()
    save_file(tensors, folder / "last.safetensors", record["metadata"])
    (folder / "config.yaml").write_text(record["metadata"]["config"])
    (folder / "metrics.jsonl").write_text(record["metrics"])
    return tensors


def test_the_current_format_is_recorded(trained_run):
    with safe_open(trained_run / "last.safetensors", "pt") as file:
        assert file.metadata()["frcnn_format"] in [path.stem for path in FORMATS]


@pytest.mark.parametrize("path", FORMATS, ids=lambda path: path.stem)
def test_a_released_run_exports_predicts_and_resumes(frcnn, tmp_path, path):
    record = json.loads(path.read_text())
    data, run = tmp_path / "data", tmp_path / "run"
    write_dataset(data)
    tensors = write_run(run, record)

    frcnn("export", run / "last.safetensors", "--format", "safetensors", "--out", tmp_path / "model")
    exported = load_file(tmp_path / "model")
    assert exported.keys() == record["weights"].keys()
    assert all(torch.equal(tensor, tensors[name]) for name, tensor in exported.items())
    [found] = frcnn.json("predict", tmp_path / "model", data / "val/0.png", "--min-score", 0)
    assert {detection["label"] for detection in found["detections"]} == {"gull", "tern"}

    # The run stopped just before its last validation, so resuming saves its state again without a step.
    resume = ["--data", data, "--out", run, "--resume", "--device", "cpu"]
    shutil.copy(run / "config.yaml", tmp_path / "config.yaml")
    done = int(record["metadata"]["train/step"])
    frcnn("train", tmp_path / "config.yaml", f"train.steps={done}", *resume)
    with safe_open(run / "last.safetensors", "pt") as file:
        assert int(file.metadata()["train/validated_at"]) == done
        assert file.metadata()["train/applied_steps"] == record["metadata"]["train/applied_steps"]
        assert all(torch.equal(file.get_tensor(name), tensor) for name, tensor in tensors.items())
    assert (
        frcnn.json("train", tmp_path / "config.yaml", f"train.steps={done + 2}", *resume)["steps"] == done + 2
    )
    assert (run / "metrics.jsonl").read_text().startswith(record["metrics"])
