"""Masks in COCO's encodings, through pycocotools."""

import numpy as np
from pycocotools import mask as coco_mask

MASKS = "model.masks=true"


def encode(pixels):
    runs = coco_mask.encode(np.asfortranarray(pixels, np.uint8))
    return runs | {"counts": runs["counts"].decode()}


def run_lengths(pixels):
    """Of a flat array, background first."""
    return np.diff([0, *np.flatnonzero(np.diff(pixels.astype(int), prepend=0)), len(pixels)]).tolist()


def decode(segmentation, size=None):
    """bool [height, width]. Polygons need the size."""
    if isinstance(segmentation, list):
        segmentation = coco_mask.merge(coco_mask.frPyObjects(segmentation, *size))
    elif isinstance(segmentation["counts"], list):
        segmentation = coco_mask.frPyObjects(segmentation, *segmentation["size"])
    return coco_mask.decode(segmentation).astype(bool)


def mask_iou(a, b):
    return (a & b).sum() / (a | b).sum() if (a | b).any() else 1


def masks_by_name(coco):
    """Of each image's file name, its objects' masks, with None for a plain box."""
    masks = {}
    for image in coco["images"]:
        size = image["height"], image["width"]
        masks[image["file_name"].rpartition("/")[2]] = [
            decode(entry["segmentation"], size) if entry.get("segmentation") else None
            for entry in coco["annotations"]
            if entry["image_id"] == image["id"]
        ]
    return masks
