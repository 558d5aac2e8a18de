"""Seeded weights for any config, with names and shapes taken from torchvision and not from the program."""

import re

import numpy as np
import timm
import torch
import torchvision
from PIL import Image, ImageDraw


def backbone_shapes(backbone, width, norm):
    with torch.device("meta"):
        state = torchvision.models.get_model(backbone).state_dict()
    unwanted = ("fc.", "num_batches_tracked", *(["running_"] if norm == "group" else []))
    return {
        name: [side * width // 64 if side >= 64 else side for side in tensor.shape]
        for name, tensor in state.items()
        if not any(part in name for part in unwanted)
    }


def convnext_shapes(backbone):
    with torch.device("meta"):
        state = timm.create_model(backbone).state_dict()
    return {
        name.replace(".gamma", ".gamma.weight"): [*tensor.shape, *[1, 1] * (tensor.dim() == 2)]
        for name, tensor in state.items()
        if not name.startswith("head.")
    }


def detector_shapes(frcnn, *config, classes=3):
    table = frcnn("config", *config, "--reference").stdout
    model = dict(re.findall(r"^\| `model\.(\S+)` \| `(.*?)`", table, re.MULTILINE))
    is_convnext = model["backbone"].startswith("convnext")
    if is_convnext:
        body = convnext_shapes(model["backbone"])
        stages = [body[f"stages.{stage}.blocks.0.norm.weight"][0] for stage in range(4)]
    else:
        body = backbone_shapes(model["backbone"], int(model["width"]), model["norm"])
        last = "conv3" if "layer1.0.conv3.weight" in body else "conv2"
        stages = [body[f"layer{stage}.0.{last}.weight"][0] for stage in (1, 2, 3, 4)]
    shapes = {f"backbone.body.{name}": shape for name, shape in body.items()}
    neck, head, pooled = (int(model[key]) for key in ("fpn_channels", "head_channels", "pooling.size"))
    is_c4 = model["neck"] == "c4"

    def add(name, *shape):
        shapes.update({f"{name}.weight": list(shape), f"{name}.bias": list(shape[:1])})

    def add_with_norm(name, *shape):
        if model["head_norm"] == "none":
            return add(f"{name}.0", *shape)
        shapes[f"{name}.0.weight"] = list(shape)
        parts = [
            "weight",
            "bias",
            *([] if model["head_norm"] == "group" else ["running_mean", "running_var"]),
        ]
        shapes.update({f"{name}.1.{part}": [neck] for part in parts})

    for index in range(int(model["rpn_convolutions"])):
        add(f"rpn.head.conv.{index}.0", neck, stages[2] if is_c4 and index == 0 else neck, 3, 3)
    anchors = len(model["anchors.ratios"].split(",")) * (
        len(model["anchors.sizes"].replace("auto", ",,,,").split(",")) if is_c4 else 1
    )
    add("rpn.head.cls_logits", anchors, neck, 1, 1)
    add("rpn.head.bbox_pred", 4 * anchors, neck, 1, 1)
    convolutions = int(model["head_convolutions"])
    stage_count = 1 if is_c4 else int(model["box_stages"])
    for stage, number in enumerate(["", "2", "3"][:stage_count], 1):
        body = f"roi_heads.box_head{number}"
        for index in range(convolutions):
            add_with_norm(f"{body}.{index}", neck, neck, 3, 3)
        if convolutions:
            add(f"{body}.{convolutions + 1}", head, neck * pooled**2)
        elif not is_c4:
            add(f"{body}.fc6", head, neck * pooled**2)
            add(f"{body}.fc7", head, head)
        features = stages[3] if is_c4 else head
        boxes = 1 if model["class_agnostic_boxes"] == "true" or stage < stage_count else 1 + classes
        add(f"roi_heads.box_predictor{number}.cls_score", 1 + classes, features)
        add(f"roi_heads.box_predictor{number}.bbox_pred", 4 * boxes, features)
    for level, channels in enumerate([] if is_c4 else stages):
        if is_convnext:
            add(f"backbone.norms.{level}", channels)
        add_with_norm(f"backbone.fpn.inner_blocks.{level}", neck, channels, 1, 1)
        add_with_norm(f"backbone.fpn.layer_blocks.{level}", neck, neck, 3, 3)
    return shapes


def random_tensors(shapes):
    """No tensor is at a neutral value, and activations stay near 1, so every layer shows in the result."""
    generator = torch.Generator().manual_seed(0)
    ends_residual = "bn3.weight" if any("bn3" in name for name in shapes) else "bn2.weight"
    tensors = {}
    for name, shape in shapes.items():
        noise = 2 * torch.rand(shape, generator=generator) - 1
        if len(shape) > 1:
            gain = 0.5 if name == "rpn.head.bbox_pred.weight" else 2
            tensors[name] = noise * gain / noise[0].numel() ** 0.5
        elif name.endswith(("weight", "running_var")):
            tensors[name] = (1 + 0.3 * noise) * (0.2 if name.endswith(ends_residual) else 1)
        else:
            tensors[name] = 0.1 * noise
    return tensors


def import_random(frcnn, folder, config, *overrides):
    """The path of a new model with three classes."""
    tensors = random_tensors(detector_shapes(frcnn, config, *overrides))
    source, model = folder / "random.pth", folder / "random.safetensors"
    torch.save(tensors, source)
    frcnn("import", source, *overrides, "--config", config, "--out", model)
    source.unlink()
    return model


def random_image(height, width, seed=0):
    """Rectangles under noise, so that no two places look alike. uint8 [height, width, 3]."""
    generator = np.random.default_rng(seed)
    image = Image.new("RGB", (width, height), "grey")
    for _ in range(12):
        corners = np.sort(generator.uniform(size=(2, 2)), axis=0) * (width, height)
        ImageDraw.Draw(image).rectangle(corners.flatten().tolist(), tuple(generator.integers(216, size=3)))
    return np.asarray(image) + generator.integers(40, size=(height, width, 3), dtype=np.uint8)
