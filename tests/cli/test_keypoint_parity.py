"""The keypoint head against torchvision's Keypoint R-CNN."""

import copy

import pytest
import torch
from parity import assert_same_gradients, probe
from PIL import Image
from random_weights import random_image, random_tensors
from test_mask_parity import KEYS, SIZES
from test_parity import FEW_ROIS, LOSSES, torchvision_step
from test_torchvision_files import assert_identical
from torchvision.models.detection import KeypointRCNN, keypoint_rcnn
from torchvision.models.detection._utils import overwrite_eps
from torchvision.models.detection.backbone_utils import resnet_fpn_backbone

LAST = "roi_heads.keypoint_predictor.kps_score_lowres"


@pytest.fixture(scope="module")
def subject(frcnn, tmp_path_factory):
    """torchvision's model, and the folder of its weights and of their import. Its peaks are sharp."""
    backbone = resnet_fpn_backbone(backbone_name="resnet18", weights=None)
    head, predictor = (
        keypoint_rcnn.KeypointRCNNHeads(256, [48] * 3),
        keypoint_rcnn.KeypointRCNNPredictor(48, 17),
    )
    model = KeypointRCNN(backbone, 2, keypoint_head=head, keypoint_predictor=predictor, **SIZES)
    overwrite_eps(model, 0)  # as for its published weights, which these are taken for
    state = model.state_dict()
    tensors = random_tensors({name: tensor.shape for name, tensor in state.items() if tensor.ndim})
    tensors[f"{LAST}.weight"] *= 100
    model.load_state_dict(state | tensors)
    folder = tmp_path_factory.mktemp("keypoint_parity")
    torch.save(model.state_dict(), folder / "in.pth")
    frcnn(
        "import",
        folder / "in.pth",
        *KEYS,
        *FEW_ROIS,
        "--config",
        "torchvision_r50_fpn",
        "--out",
        folder / "model",
    )
    return model, folder


def test_the_loss_and_every_gradient_in_float64(build, subject, tmp_path):
    ours = probe(build, subject[1] / "model", "float64", tmp_path)
    model = copy.deepcopy(subject[0]).double().train()
    losses = torchvision_step(model, ours, [*LOSSES, "loss_keypoint"])
    print(f"the keypoint loss within {abs(ours['losses'][-1] / losses[-1] - 1):.1e}")
    torch.testing.assert_close(ours["losses"], losses, rtol=2e-7, atol=0)
    assert 0.5 < ours["truth_keypoints"][..., 2].mean() < 0.9
    # A softmax ignores the bias, so torchvision's gradient for it is only rounding.
    bias = model.get_parameter(f"{LAST}.bias")
    assert bias.grad.abs().max() < 1e-12 and not ours.pop(f"gradient/{LAST}.bias").any()
    bias.requires_grad_(False)
    assert_same_gradients(ours, model, 1e-7)


def test_keypoints_lie_at_the_peaks_of_torchvisions_heatmaps(frcnn, subject, tmp_path):
    image = random_image(192, 288)
    Image.fromarray(image).save(tmp_path / "a.png")
    call = ["predict", subject[1] / "model", tmp_path / "a.png"]
    options = ["--min-score", 0, "--device", "cpu"]
    (row,), (bicubic,) = (
        frcnn.json(*call, "test.keypoint_decoding=mean", *options),
        frcnn.json(*call, *options),
    )
    heatmaps = []
    with (
        torch.no_grad(),
        subject[0].roi_heads.keypoint_predictor.register_forward_hook(lambda *call: heatmaps.append(call[2])),
    ):
        (want,) = subject[0].eval()([torch.from_numpy(image).permute(2, 0, 1) / 255])
    boxes, points = (
        torch.tensor([found[key] for found in row["detections"]]) for key in ("box", "keypoints")
    )
    order = torch.cdist(want["boxes"], boxes).argmin(1)
    highest = torch.tensor([found["keypoints"] for found in bicubic["detections"]])[order]
    torch.testing.assert_close(highest[..., :2], want["keypoints"][..., :2], atol=0.05, rtol=0)
    points = points[order]
    cells = (
        (points[..., :2] - want["boxes"][:, None, :2])
        / (want["boxes"][:, None, 2:] - want["boxes"][:, None, :2])
        * 56
    )
    shares = heatmaps[0].flatten(2).softmax(2)
    peaks = torch.stack(torch.unravel_index(shares.argmax(2), (56, 56))[::-1], 2) + 0.5
    is_sharp = shares.amax(2) > 0.9
    assert {found["label"] for found in row["detections"]} == {"person"} and points.shape == (20, 17, 3)
    assert (
        is_sharp.sum() > 30
        and (cells - peaks)[is_sharp].abs().max() < 0.4
        and (cells - peaks).abs().max() < 4
    )
    assert (points[..., 2] >= shares.amax(2) - 1e-3).all()


def test_the_export_has_every_bit_and_loads_into_the_printed_model(frcnn, subject, tmp_path):
    assert frcnn.json("info", subject[1] / "model")["keypoints"][:2] == ["nose", "left_eye"]
    log = frcnn("export", subject[1] / "model", "--out", tmp_path / "out.pth").stderr
    state, names = torch.load(tmp_path / "out.pth"), {}
    assert_identical(state, subject[0].state_dict())
    exec(log.split("\n\n")[1], names)
    assert isinstance(names["model"], KeypointRCNN)
    names["model"].load_state_dict(state)
    call = ["export", subject[1] / "model", "model.keypoint_head.margin=0.1", "--out", tmp_path / "other.pth"]
    frcnn.refuses(*call, naming=["model.keypoint_head.margin"])
