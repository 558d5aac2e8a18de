"""A cascade on a ConvNeXt, against timm's backbone and the same heads in plain PyTorch."""

import numpy as np
import pytest
import timm
import torch
import torch.nn.functional as F
from detections import assert_same, open_onnx, run_onnx, run_predict, without_padding
from parity import assert_same_gradients, our_name, probe, rois_of, rpn_step
from random_weights import random_image, random_tensors
from safetensors.torch import load_file, save_file
from torch import nn
from torchvision import ops
from torchvision.models.detection import FasterRCNN
from torchvision.models.detection._utils import BoxCoder
from torchvision.models.detection.faster_rcnn import FastRCNNPredictor, TwoMLPHead

QUALITY, SAMPLES = 1.5, 64
KEYS = ["model.box_stages=3", "model.fpn_channels=16", "model.head_channels=32", "model.frozen_stages=0"]
KEYS += ["input.short_side=160", "input.max_side=280", f"loss.quality={QUALITY}", "loss.divisor=fixed"]
KEYS += [f"train.rois.samples={SAMPLES}", "test.proposals.count=50", "test.max_detections=30"]
STAGES = {"": 0.5, "2": 0.6, "3": 0.7}


class Backbone(nn.Module):
    out_channels = 16

    def __init__(self, name):
        super().__init__()
        self.body = timm.create_model(name)
        self.body.head = nn.Identity()
        channels = [info["num_chs"] for info in self.body.feature_info]
        self.norms = nn.ModuleList(map(timm.layers.LayerNorm2d, channels))
        self.fpn = ops.FeaturePyramidNetwork(channels, 16, ops.feature_pyramid_network.LastLevelMaxPool())

    def forward(self, images):
        maps = self.body.forward_intermediates(images, indices=4, intermediates_only=True)
        return self.fpn({str(level): self.norms[level](maps[level]) for level in range(4)})


class Cascade(nn.Module):
    def __init__(self):
        super().__init__()
        self.pool = ops.MultiScaleRoIAlign(list("0123"), 7, 2)
        for number in STAGES:
            predictor = FastRCNNPredictor(32, 4)
            if number != "3":
                predictor.bbox_pred = nn.Linear(32, 4)
            self.add_module(f"box_head{number}", TwoMLPHead(16 * 49, 32))
            self.add_module(f"box_predictor{number}", predictor)

    def stage(self, index, features, boxes, sizes):
        """The logits, the deltas of each class, and their coder."""
        number = list(STAGES)[index]
        hidden = getattr(self, f"box_head{number}")(self.pool(features, boxes, sizes))
        logits, deltas = getattr(self, f"box_predictor{number}")(hidden)
        coder = BoxCoder([weight * (index + 1) for weight in (10, 10, 5, 5)])
        return logits, deltas.unflatten(1, (-1, 4)).expand(-1, 4, 4), coder


@pytest.fixture(scope="module", params=["convnext_atto", "convnext_tiny"])  # convolutions or linear layers
def subject(request, frcnn, tmp_path_factory):
    model = FasterRCNN(Backbone(request.param), 4, min_size=160, max_size=280, rpn_post_nms_top_n_test=50)
    model.roi_heads = Cascade()
    model.load_state_dict(random_tensors({name: list(t.shape) for name, t in model.state_dict().items()}))
    state = {our_name(name): tensor for name, tensor in model.state_dict().items()}
    state |= {name: t[..., None, None] for name, t in state.items() if ".mlp." in name and t.dim() == 2}
    folder = tmp_path_factory.mktemp("cascade")
    save_file(state, folder / "weights")
    keys = [f"model.backbone={request.param}", *KEYS]
    frcnn("import", folder / "weights", *keys, "--config", "torchvision_r50_fpn", "--out", folder / "model")
    return model, folder / "model", keys, state


def cascade_losses(heads, ours, features, targets):
    sizes, losses, moved = ours["image_sizes"].int().tolist(), [], None
    for index, least_iou in enumerate(STAGES.values()):
        rois = rois_of(ours, index, torch.float64)
        for own, boxes, target, size in zip(rois, moved or [], targets, sizes, strict=False):
            offered = torch.cat([ops.clip_boxes_to_image(boxes, size), target["boxes"]])
            assert len(own) == SAMPLES and torch.cdist(own, offered, p=torch.inf).min(1).values.max() < 1e-3
        matches = [
            ops.box_iou(own.float(), t["boxes"].float()).max(1) for own, t in zip(rois, targets, strict=True)
        ]
        truth = torch.cat([t["boxes"][m.indices] for m, t in zip(matches, targets, strict=True)])
        labels = torch.cat(
            [t["labels"][m.indices] * (m.values >= least_iou) for m, t in zip(matches, targets, strict=True)]
        )
        logits, deltas, coder = heads.stage(index, features, rois, sizes)
        deltas = deltas[torch.arange(len(labels)), labels]
        boxes = coder.decode_single(deltas.detach(), torch.cat(rois))
        wanted = (1 - QUALITY * (1 - ops.box_iou(boxes, truth).diag())).clamp(min=0)[:, None]
        chances = wanted * F.one_hot(labels, 4) + (1 - wanted) * F.one_hot(0 * labels, 4)
        misses = (deltas - coder.encode_single(truth, torch.cat(rois)))[labels > 0]
        assert len(misses) > 10
        losses.append(F.cross_entropy(logits, chances, reduction="sum") / (2 * SAMPLES))
        losses.append(F.smooth_l1_loss(misses, 0 * misses, reduction="sum", beta=1 / 9) / (2 * SAMPLES))
        moved = boxes.split([len(own) for own in rois])
    return losses


def test_maps_losses_and_gradients_in_float64(build, subject, tmp_path):
    model, model_file, *_ = subject
    ours = probe(build, model_file, "float64", tmp_path)
    features, _, targets, rpn_losses = rpn_step(model.double().train(), ours, torch.float64)
    map_error = max((ours[f"map{level}"] - want).abs().max() for level, want in enumerate(features.values()))
    losses = torch.stack([*rpn_losses.values(), *cascade_losses(model.roi_heads, ours, features, targets)])
    loss_error = ((ours["losses"] - losses) / losses).abs().max()
    print(f"maps within {map_error:.1e}, losses within {loss_error:.1e}")
    assert map_error <= 1e-6 and loss_error <= 1e-6
    losses.sum().backward()
    assert_same_gradients(ours, model, 1e-6)


def test_the_fused_kernels_give_timms_maps_in_float32(build, subject, tmp_path):
    model, model_file, *_ = subject
    ours = probe(build, model_file, "float32", tmp_path)
    with torch.no_grad():
        features = model.double().train().backbone(ours["input"].double())
    for level, want in enumerate(features.values()):
        assert (ours[f"map{level}"] - want).norm() <= 1e-5 * want.norm()


@torch.no_grad()
def test_a_detection_has_the_last_box_and_the_mean_logits(frcnn, subject, tmp_path):
    model, model_file, *_ = subject
    image = random_image(160, 224)
    images, _ = model.float().eval().transform([torch.tensor(image).permute(2, 0, 1) / 255])
    features = model.backbone(images.tensors)
    (boxes,), _ = model.rpn(images, features)
    logits = 0
    for index in range(3):
        own, deltas, coder = model.roi_heads.stage(index, features, [boxes], images.image_sizes)
        by_class = ops.clip_boxes_to_image(coder.decode(deltas, [boxes]), (160, 224))
        boxes, logits = by_class[:, 0], logits + own / 3
    boxes, scores = by_class[:, 1:].flatten(0, 1), logits.softmax(1)[:, 1:].flatten()
    rows = torch.column_stack([boxes, scores, torch.arange(len(scores)) % 3])
    rows = rows[ops.remove_small_boxes(boxes, 1e-2)]
    rows = rows[ops.batched_nms(rows[:, :4], rows[:, 4], rows[:, 5], 0.5)[:30]]
    assert len(rows) == 30
    assert_same(run_predict(frcnn, model_file, [image], tmp_path)[0], rows.numpy())


@pytest.mark.parametrize("options", [[], ["--size", "150x230"]])
def test_onnx_runtime_gives_the_detections_of_predict(frcnn, subject, tmp_path, options):
    image, voting = random_image(150, 230), tmp_path / "voting.safetensors"
    keys = [*subject[2], "model.pooling.margin=0.2", "test.voting_iou=0.3", "--config", "torchvision_r50_fpn"]
    frcnn("import", subject[1].with_name("weights"), *keys, "--out", voting)
    frcnn("export", voting, *options)
    session = open_onnx(voting.with_suffix(".onnx"))
    if options:
        outputs = session.run(None, {"image": image.transpose(2, 0, 1)[None].astype(np.float32)})
        found = without_padding(*(output[0] for output in outputs))
    else:
        found = run_onnx(session, image)
    frcnn("export", voting, "test.voting_iou=1", "--out", tmp_path / "plain.safetensors")
    expected, plain = (
        run_predict(frcnn, file, [image], tmp_path)[0] for file in (voting, tmp_path / "plain.safetensors")
    )
    assert np.abs(expected - plain).max() > 1
    assert_same(found, expected)


def test_a_file_that_timm_writes_is_the_backbone(frcnn, subject, shapes, tmp_path):
    model, _, keys, state = subject
    classifier = timm.create_model(keys[0].partition("=")[2])
    classifier.load_state_dict(model.backbone.body.state_dict(), strict=False)
    save_file(classifier.state_dict(), tmp_path / "timm")
    keys = [*keys, "model.width=64", f"model.weights={tmp_path / 'timm'}", "train.steps=1", "train.lr=0"]
    frcnn("train", "tiny", *keys, "input.short_side=64", "--data", shapes, "--out", tmp_path / "run")
    saved = load_file(tmp_path / "run/best.safetensors")
    assert all(torch.equal(saved[name], tensor) for name, tensor in state.items() if ".body." in name)
