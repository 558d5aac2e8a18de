"""Small models of detectron2 as configs, and seeded weights and images for them. It needs only NumPy."""

import zlib

import numpy as np
from PIL import Image

BASE = """\
VERSION: 2
INPUT: {MIN_SIZE_TEST: 160, MAX_SIZE_TEST: 250}
TEST: {DETECTIONS_PER_IMAGE: 8}
MODEL:
  DEVICE: cpu
  BACKBONE: {NAME: "build_resnet_fpn_backbone"}
  RESNETS:
    OUT_FEATURES: [res2, res3, res4, res5]
    STEM_OUT_CHANNELS: 8
    WIDTH_PER_GROUP: 8
    RES2_OUT_CHANNELS: 32
  FPN: {IN_FEATURES: [res2, res3, res4, res5], OUT_CHANNELS: 16}
  ANCHOR_GENERATOR:
    SIZES: [[24], [48], [96], [192], [384]]
  RPN:
    IN_FEATURES: ("p2", "p3", "p4", "p5", "p6")
    PRE_NMS_TOPK_TEST: 40
    POST_NMS_TOPK_TEST: 150
  ROI_HEADS: {NAME: StandardROIHeads, IN_FEATURES: [p2, p3, p4, p5], NUM_CLASSES: 3}
  ROI_BOX_HEAD: {NAME: FastRCNNConvFCHead, NUM_FC: 2, FC_DIM: 32, POOLER_RESOLUTION: 7}
  ROI_MASK_HEAD: {NUM_CONV: 2, CONV_DIM: 16}
"""

MODELS = {
    "faster": """\
MODEL:
  ANCHOR_GENERATOR:
    ASPECT_RATIOS: [0.33, 1, 1.5, 3]
""",
    "mask": """\
INPUT: {FORMAT: RGB}
MODEL:
  MASK_ON: True
  PIXEL_MEAN: [120, 110, 100]
  PIXEL_STD: [50, 60, 70]
  RESNETS:
    {NUM_GROUPS: 32, STEM_OUT_CHANNELS: 16, WIDTH_PER_GROUP: 1, RES2_OUT_CHANNELS: 64, STRIDE_IN_1X1: False}
""",
    "keypoint": """\
MODEL:
  KEYPOINT_ON: True
  ROI_HEADS: {NUM_CLASSES: 1}
  ROI_KEYPOINT_HEAD:
    NUM_KEYPOINTS: 5
    CONV_DIMS: (24, 24,)
""",
    "cascade": """\
MODEL:
  MASK_ON: yes
  ROI_HEADS: {NAME: CascadeROIHeads, NMS_THRESH_TEST: 0.4}
  ROI_BOX_HEAD: {CLS_AGNOSTIC_BBOX_REG: True}
""",
    "group_norm": """\
MODEL:
  MASK_ON: True
  RESNETS: {DEPTH: 18, NORM: GN, STEM_OUT_CHANNELS: 64, WIDTH_PER_GROUP: 64, RES2_OUT_CHANNELS: 64}
  FPN: {NORM: GN, OUT_CHANNELS: 64}
  RPN: {CONV_DIMS: [-1, -1]}
  ROI_BOX_HEAD:
    {NORM: GN, NUM_CONV: 2, CONV_DIM: 64, NUM_FC: 1, POOLER_TYPE: ROIAlign, POOLER_SAMPLING_RATIO: 2}
  ROI_MASK_HEAD:
    {NORM: GN, CONV_DIM: 64, CLS_AGNOSTIC_MASK: True, POOLER_TYPE: ROIAlign, POOLER_SAMPLING_RATIO: 2}
""",
}

# Configs of detectron2's model zoo, at their full size.
ZOO = {
    "zoo_faster": "COCO-Detection/faster_rcnn_R_50_FPN_3x.yaml",
    "zoo_mask": "COCO-InstanceSegmentation/mask_rcnn_X_101_32x8d_FPN_3x.yaml",
    "zoo_keypoint": "COCO-Keypoints/keypoint_rcnn_R_50_FPN_3x.yaml",
    "zoo_cascade": "Misc/cascade_mask_rcnn_R_50_FPN_3x.yaml",
}

GAINS = {"cls_score": 2, "bbox_pred": 0.3, "anchor_deltas": 0.1, "fpn_lateral": 0.4, "deconv": 0.3}


def write_config(name, folder):
    (folder / "base.yaml").write_text(BASE)
    (folder / "model.yaml").write_text("_BASE_: base.yaml\n" + MODELS[name])
    return folder / "model.yaml"


def write_images(folder):
    """The first is enlarged by the small models, and the second reduced."""
    random = np.random.RandomState(0)
    for name, size in [("0.png", (133, 96)), ("1.png", (301, 523))]:
        patches = Image.fromarray(random.randint(40, 216, (6, 6, 3), np.uint8)).resize(size, Image.NEAREST)
        noise = random.randint(-40, 40, (*size[::-1], 3))
        Image.fromarray((np.asarray(patches) + noise).astype(np.uint8)).save(folder / name)
    return [folder / "0.png", folder / "1.png"]


def seeded_tensor(name, shape, pixel_std):
    random = np.random.RandomState(zlib.crc32(name.encode()))
    if name.endswith(("norm.weight", "running_var")):
        return random.uniform(0.5, 1, shape) * (0.3 if name.endswith("conv3.norm.weight") else 1)
    if len(shape) == 1:
        return random.normal(0, 0.1, shape)
    gain = next((gain for part, gain in GAINS.items() if part in name), 1)
    gain *= pixel_std / 60 if "stem" in name else 1
    weight = random.normal(0, gain * np.sqrt(2 / np.prod(shape[1:])), shape)
    # Inputs are mostly positive, so this keeps one output from winning everywhere.
    return weight - weight.mean(tuple(range(1, len(shape))), keepdims=True)


def seeded_weights(layout):
    """`layout` gives the shapes, but for the norms, whose tensors it lists once."""
    shapes = dict(layout["shapes"])
    for layer in layout["normed"]:
        for part in layout["norm_tensors"]:
            shapes[f"{layer}.norm.{part}"] = shapes[f"{layer}.weight"][:1]
    return {
        name: seeded_tensor(name, shape, layout["pixel_std"]).astype(np.float32)
        for name, shape in shapes.items()
    }
