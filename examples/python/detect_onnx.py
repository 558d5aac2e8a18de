"""detect_onnx.py MODEL.onnx IMAGE: prints each object's score, box and name, as `frcnn predict` finds them.

Before the name, a model with masks also gives each mask's area, and then come x and y of any corners, and x,
y and the score of any keypoints. It needs onnxruntime, opencv-python, and masks.py, rotated.py and tiles.py
beside it.
"""

import json
import sys
from collections.abc import Mapping
from pathlib import Path

import cv2
import masks
import numpy as np
import onnxruntime
import tiles


def read_image(path: Path, metadata: Mapping[str, str]) -> tiles.Image:
    """Upright RGB of 8 bits."""
    pixels = cv2.imdecode(np.fromfile(path, np.uint8), cv2.IMREAD_COLOR | cv2.IMREAD_ANYDEPTH)
    if pixels is None or pixels.dtype not in (np.uint8, np.uint16):
        raise SystemExit(f"{path}: is not an image of 8 or 16 bits")
    if pixels.dtype == np.uint16:
        white = 2 ** int(metadata.get("bit_depth", 16)) - 1
        if pixels.max() > white:
            raise SystemExit(
                f"{path}: has values over {white}; export the model with another input.bit_depth"
            )
        pixels = cv2.convertScaleAbs(pixels, alpha=255 / white)
    return np.asarray(pixels[..., ::-1], np.uint8)


def detect(session: onnxruntime.InferenceSession, image: tiles.Image) -> tuple[tiles.Array, list[masks.Mask]]:
    """Rows of x1, y1, x2, y2, score, label and any points as in tiles.py, best first; and any masks."""
    grids: list[tiles.Array] = []

    def run(pixels: tiles.Image) -> tiles.Array:
        names = [output.name for output in session.get_outputs()]
        found = dict(zip(names, session.run(None, {"image": np.ascontiguousarray(pixels)}), strict=True))
        (count,), numbers = found["count"], range(len(grids), len(grids) + len(found["scores"]))
        if "corners" in found:
            found["corners"] = np.insert(found["corners"], 2, tiles.CORNER, axis=2)
        points = [found[name].reshape(len(numbers), -1) for name in ("corners", "keypoints") if name in found]
        rows = np.column_stack([found["boxes"], found["scores"], found["labels"], numbers, *points])
        grids.extend(found["masks"][:count].copy() if "masks" in found else [])
        return np.asarray(rows[:count], float)

    metadata = session.get_modelmeta().custom_metadata_map
    tile, pasting = int(metadata.get("tile", 0)), metadata.get("mask_pasting")
    height, width = image.shape[:2]
    if tile == 0 or max(height, width) <= tile:
        rows = run(image)
        pairs = zip(grids, rows[:, :4], strict=False)
        return np.delete(rows, 6, 1), [
            masks.paste_one(grid, box, height, width, pasting) for grid, box in pairs
        ]
    nms_iou = float(metadata["nms_iou"])
    rows, pieces = tiles.merge(list(tiles.look(run, image, tile, float(metadata["tile_overlap"]))))
    rows = tiles.suppress_overlaps(rows, nms_iou, across_classes=False)
    if json.loads(metadata["nms_across_classes"]):
        rows = tiles.suppress_overlaps(rows, nms_iou, across_classes=True)

    def mask_of(row: tiles.Array) -> masks.Mask:
        own = [(grids[int(piece[6])], piece[:4]) for piece in pieces[int(row[6])]]
        return masks.paste(own, np.minimum(row[:4], [width, height] * 2), pasting)

    return np.delete(rows, 6, 1), [mask_of(row) for row in rows] if grids else []


def main() -> None:
    session = onnxruntime.InferenceSession(sys.argv[1], providers=["CPUExecutionProvider"])
    metadata = session.get_modelmeta().custom_metadata_map
    classes = json.loads(metadata["classes"])
    rows, found = detect(session, read_image(Path(sys.argv[2]), metadata))
    for index, row in enumerate(rows):
        if row[4] >= float(metadata["min_score"]):
            area = [found[index].pixels.sum()] if found else []
            points = [point[:2] if point[2] == tiles.CORNER else point for point in row[6:].reshape(-1, 3)]
            print(
                row[4], *row[:4], *area, *(value for point in points for value in point), classes[int(row[5])]
            )


if __name__ == "__main__":
    main()
