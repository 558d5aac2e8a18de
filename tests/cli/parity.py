"""Repeats in PyTorch the step that tests/parity/probe.cpp has taken."""

import re
import subprocess

import torch
from safetensors.torch import load_file
from torchvision.models.detection.image_list import ImageList
from torchvision.ops import box_iou


def probe(build, model_file, dtype, folder):
    subprocess.run([build / "bin/frcnn_parity_probe", model_file, dtype, folder / "ours"], check=True)
    ours = load_file(folder / "ours")
    (folder / "ours").unlink()
    return ours


def use_our_anchors(model, ours, maps):
    """Has the RPN sample our anchors, and checks that torchvision labels them as we did."""
    shapes = model.rpn.anchor_generator.num_anchors_per_location()[0]
    sizes = torch.tensor([m.shape[-2] * m.shape[-1] * shapes for m in maps])
    first_of_level = sizes.cumsum(0) - sizes
    widths = torch.tensor([m.shape[-1] for m in maps])

    def sample(all_labels):
        masks = ([], [])
        for labels, places, positive in zip(
            all_labels, ours["anchor_places"], ours["anchor_labels"], strict=True
        ):
            level, y, x, shape = places.long().unbind(1)
            index = first_of_level[level] + (y * widths[level] + x) * shapes + shape
            assert len(index.unique()) == 256
            assert torch.equal(labels[index].double(), positive)
            assert positive.sum() == min(128, (labels == 1).sum())
            for chosen, wanted in zip(masks, (1, 0), strict=True):
                chosen.append(torch.zeros_like(labels).index_fill_(0, index[positive == wanted], 1))
        return masks

    model.rpn.fg_bg_sampler = sample
    # Boxes of one size tie for an anchor that holds them all, and float64 would break the tie otherwise.
    model.rpn.box_similarity = lambda boxes, anchors: box_iou(boxes.float(), anchors.float())


def rpn_step(model, ours, dtype):
    """The maps, the proposals, the true boxes and the RPN's losses."""
    images = ImageList(ours["input"].to(dtype), [tuple(size) for size in ours["image_sizes"].int().tolist()])
    targets = [
        {"boxes": boxes.to(dtype), "labels": labels.long(), "masks": torch.empty(0)}
        for boxes, labels in zip(ours["truth_boxes"], ours["truth_labels"], strict=True)
    ]
    for target, keypoints in zip(targets, ours.get("truth_keypoints", []), strict=False):
        target["keypoints"] = keypoints.float()
    features = model.backbone(images.tensors)
    features = features if isinstance(features, dict) else {"0": features}
    use_our_anchors(model, ours, list(features.values()))
    proposals, losses = model.rpn(images, features, targets)
    return features, proposals, targets, losses


def rois_of(ours, stage, dtype):
    rows = zip(ours[f"rois{stage}"], ours[f"roi_counts{stage}"], strict=True)
    return [boxes[: int(count)].to(dtype) for boxes, count in rows]


def our_name(name):
    return name.replace(".gamma", ".gamma.weight")


def assert_same_gradients(ours, model, tolerance, by_name=None):
    """The first pattern of `by_name` that is found in a parameter's name gives it another tolerance."""

    def tolerance_of(name):
        return next(
            (bound for pattern, bound in (by_name or {}).items() if re.search(pattern, name)), tolerance
        )

    gradients = {our_name(name): p.grad.double() for name, p in model.named_parameters() if p.requires_grad}
    assert {name.removeprefix("gradient/") for name in ours if name.startswith("gradient/")} == set(gradients)
    errors = {
        name: ((ours[f"gradient/{name}"].view_as(want) - want).norm() / want.norm()).item()
        for name, want in gradients.items()
    }
    print(f"{len(errors)} gradients within {max(errors.values()):.1e}")
    assert {name: error for name, error in errors.items() if not error <= tolerance_of(name)} == {}
