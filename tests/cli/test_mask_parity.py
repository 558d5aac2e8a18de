"""The mask head against torchvision's Mask R-CNN, and its targets against full-size masks."""

import copy
import json
import os
import re
import subprocess

import numpy as np
import pytest
import torch
from detections import open_onnx
from local_hub import Hub
from mask_files import decode, mask_iou
from parity import assert_same_gradients, probe
from PIL import Image
from pycocotools.coco import COCO
from random_weights import random_image, random_tensors
from safetensors.torch import load_file
from test_parity import FEW_ROIS, LOSSES, torchvision_step
from test_torchvision_files import assert_identical
from torchvision.models.detection import MaskRCNN, maskrcnn_resnet50_fpn_v2, roi_heads, transform
from torchvision.models.detection.backbone_utils import resnet_fpn_backbone
from torchvision.ops import roi_align

SIZES = {"min_size": 192, "max_size": 288, "rpn_post_nms_top_n_test": 100, "box_detections_per_img": 20}
KEYS = ["input.short_side=192", "input.max_side=288", "test.proposals.count=100", "test.max_detections=20"]


def with_random_weights(model):
    state = model.state_dict()
    tensors = random_tensors({name: tensor.shape for name, tensor in state.items() if tensor.ndim})
    tensors["roi_heads.mask_predictor.mask_fcn_logits.weight"] *= 8
    tensors["roi_heads.mask_predictor.mask_fcn_logits.bias"] += 1
    model.load_state_dict(state | tensors)
    return model


@pytest.fixture(scope="module", params=["torchvision_r50_fpn", "torchvision_r50_fpn_v2"])
def subject(frcnn, request, tmp_path_factory):
    """torchvision's model, and the folder of its weights and of their import."""
    if request.param.endswith("v2"):
        model = maskrcnn_resnet50_fpn_v2(num_classes=4, **SIZES)
    else:
        model = MaskRCNN(resnet_fpn_backbone(backbone_name="resnet50", weights=None), 4, **SIZES)
    folder = tmp_path_factory.mktemp("mask_parity")
    torch.save(with_random_weights(model).state_dict(), folder / "in.pth")
    frcnn("import", folder / "in.pth", *KEYS, *FEW_ROIS, "--config", request.param, "--out", folder / "model")
    return model, folder


def test_the_loss_and_every_gradient_in_float64(build, subject, tmp_path, monkeypatch):
    ours = probe(build, subject[1] / "model", "float64", tmp_path)
    model = copy.deepcopy(subject[0]).double().train()
    targets = iter(ours["mask_targets"])
    monkeypatch.setattr(roi_heads, "project_masks_on_boxes", lambda _, rois, *__: next(targets)[: len(rois)])
    losses = torchvision_step(model, ours, [*LOSSES, "loss_mask"])
    print(f"the mask loss within {abs(ours['losses'][-1] / losses[-1] - 1):.1e}")
    torch.testing.assert_close(ours["losses"], losses, rtol=2e-7, atol=0)
    assert 0.5 < ours["mask_targets"][:, 0].mean() < 0.9
    assert_same_gradients(ours, model, 1e-7)


def test_pasted_masks(frcnn, subject, tmp_path):
    image = random_image(301, 433)
    Image.fromarray(image).save(tmp_path / "a.png")
    (row,) = frcnn.json(
        "predict", subject[1] / "model", tmp_path / "a.png", "--min-score", 0, "--device", "cpu"
    )
    with torch.no_grad():
        (want,) = subject[0].eval()([torch.from_numpy(image).permute(2, 0, 1) / 255])
    nearest = torch.cdist(want["boxes"], torch.tensor([found["box"] for found in row["detections"]])).argmin(
        1
    )
    masks = (want["masks"][:, 0] > 0.5).numpy()
    overlaps = [
        mask_iou(decode(row["detections"][at]["mask"]), mask) for at, mask in zip(nearest, masks, strict=True)
    ]
    print(f"IoU {np.mean(overlaps):.5f}, and at least {min(overlaps):.5f}")
    assert len(overlaps) == 20 and np.median(masks.sum((1, 2))) > 50 and min(overlaps) >= 0.98


def test_the_onnx_graph_has_torchvisions_probabilities(frcnn, subject, tmp_path, monkeypatch):
    frcnn("export", subject[1] / "model", "--out", tmp_path / "m.onnx")
    image = random_image(192, 288)
    boxes, grids = open_onnx(tmp_path / "m.onnx").run(["boxes", "masks"], {"image": image})
    monkeypatch.setattr(transform, "paste_masks_in_image", lambda masks, *_: masks)
    with torch.no_grad():
        (want,) = subject[0].eval()([torch.from_numpy(image).permute(2, 0, 1) / 255])
    nearest = torch.cdist(want["boxes"], torch.from_numpy(boxes)).argmin(1)
    np.testing.assert_allclose(grids[nearest], want["masks"][:, 0], atol=1e-3)


def test_the_export_has_every_bit_and_loads_into_the_printed_model(frcnn, subject, tmp_path):
    log = frcnn("export", subject[1] / "model", "--out", tmp_path / "out.pth").stderr
    state, names = torch.load(tmp_path / "out.pth"), {}
    assert_identical(state, subject[0].state_dict())
    exec(log.split("\n\n")[1], names)
    assert isinstance(names["model"], MaskRCNN)
    names["model"].load_state_dict(state)
    call = ["export", subject[1] / "model", "test.mask_pasting=exact", "--out", tmp_path / "other.pth"]
    frcnn.refuses(*call, naming=["test.mask_pasting"])


def test_the_names_of_the_first_published_weights(frcnn, subject, tmp_path):
    def old_name(name):
        return re.sub(r"mask_head\.(\d)\.0", lambda found: f"mask_head.mask_fcn{int(found[1]) + 1}", name)

    torch.save(
        {old_name(name): tensor for name, tensor in subject[0].state_dict().items()}, tmp_path / "old.pth"
    )
    config = "torchvision_r50_fpn" + "_v2" * (len(subject[0].rpn.head.conv) == 2)
    frcnn("import", tmp_path / "old.pth", "--config", config, "--out", tmp_path / "model")
    assert_identical(load_file(tmp_path / "model"), load_file(subject[1] / "model"))


def test_coco_masks_predicts_and_fine_tunes(frcnn, shapes, tmp_path):
    torch.save(with_random_weights(maskrcnn_resnet50_fpn_v2()).state_dict(), tmp_path / "weights.pth")
    keys = ["input.short_side=64", "input.max_side=96", "test.proposals.count=10", "test.max_detections=3"]
    with Hub((tmp_path / "weights.pth").read_bytes()) as hub:
        variables = {
            "FRCNN_COCO_MASKS_URL": f"{hub.url}/m.pth",
            "XDG_CACHE_HOME": str(tmp_path),
            "no_proxy": "*",
        }
        options = {"env": os.environ | variables, "cwd": tmp_path}
        image = min(shapes.rglob("*.jpg"))
        (row,) = frcnn.json("predict", "coco-masks", image, *keys, "test.min_score=0", **options)
    assert [found["mask"]["size"][::-1] for found in row["detections"]] == [list(Image.open(image).size)] * 3
    keys += ["model.weights=coco-masks", "train.steps=1", "train.batch_size=1", "train.rois.samples=8"]
    keys += ["train.validation_loss_images=1"]
    assert frcnn.json("train", "r50_coco", *keys, "--data", shapes, **options)["best"]["iou"] == "masks"


@pytest.mark.parametrize("file", ["coco_sample/instances.json", "facade/coco/val.json"])
def test_targets_are_those_of_full_size_masks(build, test_data, tmp_path, file):
    subprocess.run([build / "bin/frcnn_mask_probe", test_data / file, tmp_path / "targets"], check=True)
    ours, coco, overlaps = load_file(tmp_path / "targets"), COCO(test_data / file), []
    for name in (name for name in ours if name.startswith("rois/")):
        annotation = coco.anns[json.loads(name.removeprefix("rois/"))]
        mask = torch.from_numpy(coco.annToMask(annotation)).float()[None, None]
        wanted = roi_align(mask, [ours[name]], 28, aligned=True)[:, 0] > 0.5
        overlaps += map(mask_iou, (ours[name.replace("rois", "targets")] > 0.5).numpy(), wanted.numpy())
    print(f"a mean IoU of {np.mean(overlaps):.4f} over {len(overlaps)} ROIs")
    assert len(overlaps) > 1000 and np.mean(overlaps) >= 0.97
