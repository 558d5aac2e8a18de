"""The torchvision configs, and a C4 detector, against torchvision's own Faster R-CNN.

FRCNN_PARITY_SIZE=800x1333 repeats the comparison at the full input size, which takes minutes in float64.
"""

import copy
import os

import pytest
import torch
from parity import assert_same_gradients, probe, rois_of, rpn_step
from PIL import Image
from torchvision.models.detection import FasterRCNN, fasterrcnn_resnet50_fpn_v2
from torchvision.models.detection.anchor_utils import AnchorGenerator
from torchvision.models.detection.backbone_utils import resnet_fpn_backbone
from torchvision.models.detection.faster_rcnn import FastRCNNPredictor
from torchvision.ops import MultiScaleRoIAlign

# Large enough for ROIs on all four levels, with an odd P5 so that P6's stride is not 64.
SHORT_SIDE, MAX_SIDE = map(int, os.environ.get("FRCNN_PARITY_SIZE", "480x540").split("x"))
LOSSES = ["loss_objectness", "loss_rpn_box_reg", "loss_classifier", "loss_box_reg"]


SIZES = {"num_classes": 6, "min_size": SHORT_SIDE, "max_size": MAX_SIDE}

# An image has fewer ROIs than there is room for, so a batch norm in the box head meets padding.
FEW_ROIS = ["train.proposals.count=60", "train.rois.samples=96"]

# How far a float32 gradient may be from the float64 one, in relative L2 norm, unless a pattern below names
# it. Most of the error comes from ReLUs whose input rounds to the other side of zero. Which ones do depends
# on the processor, so the bounds leave a margin over what one processor gives.
FLOAT32_TOLERANCE = 1e-3
BY_NAME = {
    # No ReLU lies between the output layers and the loss.
    r"cls_logits|cls_score|bbox_pred": 1e-4,
    # Few anchors or ROIs make up these gradients, so that a single ReLU counts for more.
    r"rpn\.head\.conv|fpn\.layer_blocks\.[123]": 5e-3,
}
# Batch norm subtracts the mean of the gradient that passes through it, which is most of that gradient, and
# keeps the error. torchvision's own float32 gradients are off by 2.5e-3 in the median there.
BEFORE_BATCH_NORM = {
    # The next norm all but cancels these biases. torchvision's are off by up to 1.8e-2.
    r"fpn\.inner_blocks\.\d\.1\.bias": 2e-2,
    r"backbone\.": 1.5e-2,
    r"box_head\.[0-3]\.": 1e-2,
}


def first_model():
    backbone = resnet_fpn_backbone(backbone_name="resnet50", weights=None, trainable_layers=3)
    return FasterRCNN(backbone, **SIZES), ["--config", "torchvision_r50_fpn"]


def second_model():
    return fasterrcnn_resnet50_fpn_v2(**SIZES), [*FEW_ROIS, "--config", "torchvision_r50_fpn_v2"]


class SingleMap(torch.nn.Module):
    out_channels = 256

    def __init__(self):
        super().__init__()
        self.body = resnet_fpn_backbone(backbone_name="resnet18", weights=None, trainable_layers=3).body

    def forward(self, images):
        return torch.nn.Sequential(*list(self.body.values())[:-1])(images)


class LastStage(torch.nn.Module):
    def forward(self, pooled):
        return self.backbone[0].body.layer4(pooled).mean((2, 3))


def c4_model():
    backbone, head = SingleMap(), LastStage()
    head.backbone = [backbone]  # In a list, its weights get no second name.
    model = FasterRCNN(
        backbone,
        min_size=SHORT_SIDE,
        max_size=MAX_SIDE,
        rpn_anchor_generator=AnchorGenerator([[32, 64, 128, 256, 512]], [[0.5, 1, 2]]),
        box_roi_pool=MultiScaleRoIAlign(["0"], 7, 2),
        box_head=head,
        box_predictor=FastRCNNPredictor(512, 6),
    )
    return model, [*FEW_ROIS, "model.neck=c4", "model.backbone=resnet18", "--config", "torchvision_r50_fpn"]


@pytest.fixture(scope="module", params=[first_model, second_model, c4_model])
def subject(request):
    torch.manual_seed(0)
    return request.param()


@pytest.fixture(scope="module")
def reference(subject):
    """Random weights in which every norm and bias matters, and whose heads spread their outputs."""
    model, _ = subject
    for name, tensor in model.state_dict().items():
        if name.endswith((".bias", ".running_mean")):
            tensor.normal_(0, 0.05)
        elif tensor.dim() == 1:
            tensor.uniform_(0.6, 1.4).mul_(0.2 if name.endswith("bn3.weight") else 1)
        elif name.endswith(("cls_score.weight", "cls_logits.weight", "bbox_pred.weight")):
            tensor.normal_(0, 0.05)
    return model


@pytest.fixture(scope="module")
def model_file(frcnn, subject, reference, tmp_path_factory):
    folder = tmp_path_factory.mktemp("parity")
    torch.save(reference.state_dict(), folder / "weights.pth")
    sizes = [f"input.short_side={SHORT_SIDE}", f"input.max_side={MAX_SIDE}"]
    frcnn("import", folder / "weights.pth", *sizes, *subject[1], "--out", folder / "model.safetensors")
    (folder / "weights.pth").unlink()
    return folder / "model.safetensors"


def torchvision_step(model, ours, names=LOSSES):
    """The losses in float64, whose gradients it leaves in `model`."""
    dtype = torch.float64
    features, proposals, targets, losses = rpn_step(model, ours, dtype)
    rois = rois_of(ours, 0, dtype)
    for sampled, proposed, target in zip(rois, proposals, targets, strict=True):
        distance = torch.cdist(sampled, torch.cat([proposed, target["boxes"]]), p=torch.inf).min(1).values
        assert (distance < 0.02).float().mean() > 0.99, (
            "our ROIs are torchvision's proposals, but for near-ties"
        )
    model.roi_heads.subsample = lambda _: [torch.arange(len(boxes)) for boxes in rois]
    # As for the anchors, float64 would break a tie between two true boxes otherwise.
    assign = model.roi_heads.assign_targets_to_proposals
    model.roi_heads.assign_targets_to_proposals = lambda proposed, truth, labels: assign(
        [boxes.float() for boxes in proposed], [boxes.float() for boxes in truth], labels
    )
    losses |= model.roi_heads(features, list(rois), ours["image_sizes"].int().tolist(), targets)[1]
    sum(losses.values()).backward()
    return torch.stack([losses[name].detach().double() for name in names])


# The program reports its losses in float32, whatever type it computes in.
@pytest.mark.parametrize(("dtype", "loss_tolerance"), [("float64", 2e-7), ("float32", 5e-6)])
def test_losses_and_gradients(build, reference, model_file, tmp_path, dtype, loss_tolerance):
    ours = probe(build, model_file, dtype, tmp_path)
    # In float32, torchvision's own errors are as large as ours, so it is no reference.
    model = copy.deepcopy(reference).double().train()

    for pixels, (height, width), given in zip(
        ours["pixels"], ours["image_sizes"].int(), ours["input"], strict=True
    ):
        expected = torch.zeros_like(given)
        expected[:, :height, :width] = model.transform.normalize(
            pixels[:height, :width].permute(2, 0, 1) / 255
        )
        torch.testing.assert_close(given, expected, rtol=0, atol=1e-6)

    losses = torchvision_step(model, ours)
    loss_error = ((ours["losses"] - losses).abs() / losses).max().item()
    print(f"{dtype}: losses within {loss_error:.1e}")
    assert loss_error <= loss_tolerance
    if dtype == "float64":
        assert_same_gradients(ours, model, 1e-7)
    else:
        has_batch_norm = isinstance(model.backbone.body.bn1, torch.nn.BatchNorm2d)
        by_name = (BEFORE_BATCH_NORM if has_batch_norm else {}) | BY_NAME
        assert_same_gradients(ours, model, FLOAT32_TOLERANCE, by_name)
    for name, statistic in model.named_buffers():
        if ".running_" in name:
            torch.testing.assert_close(ours[f"statistic/{name}"], statistic.float(), rtol=1e-5, atol=2e-6)


@pytest.mark.parametrize("size", [(375, 500), (613, 401)])
def test_detections(frcnn, reference, model_file, tmp_path, size):
    torch.manual_seed(1)
    patches = torch.nn.functional.interpolate(torch.rand(1, 3, 12, 12), size)[0]
    pixels = (200 * patches + 55 * torch.rand(3, *size)).byte()
    Image.fromarray(pixels.permute(1, 2, 0).numpy()).save(tmp_path / "image.png")
    with torch.no_grad():
        want = reference.eval()([pixels / 255])[0]
    got = frcnn.json("predict", model_file, tmp_path / "image.png", "--min-score", 0, "--device", "cpu")[0][
        "detections"
    ]

    assert len(got) == len(want["boxes"]) == 100
    distance, match = torch.cdist(want["boxes"], torch.tensor([d["box"] for d in got]), p=torch.inf).min(1)
    score_error = (torch.tensor([got[index]["score"] for index in match]) - want["scores"]).abs().max()
    print(f"boxes within {distance.max():.1e} px, scores within {score_error:.1e}")
    assert distance.max() <= 0.01
    assert score_error <= 2e-5
    names = {(got[index]["label"], int(label)) for index, label in zip(match, want["labels"], strict=True)}
    assert all(name.endswith(str(label)) for name, label in names)
