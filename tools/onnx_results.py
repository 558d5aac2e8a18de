"""Runs an ONNX export in ONNX Runtime on the images of a COCO file, and writes results for `frcnn score`.

`frcnn check DATA --to-coco DIR` writes such a file, with the right ids, for a dataset of any format.
"""

import argparse
import json
from pathlib import Path

import numpy as np
import onnxruntime
from PIL import Image, ImageOps


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path, help="an export of dynamic size")
    parser.add_argument("annotations", type=Path, help="a COCO JSON file")
    parser.add_argument(
        "--images", type=Path, help="what file names are relative to; default: the file's folder"
    )
    parser.add_argument("--out", type=Path, required=True)
    arguments = parser.parse_args()

    session = onnxruntime.InferenceSession(arguments.model, providers=["CPUExecutionProvider"])
    ids = [json.loads(text) for text in json.loads(session.get_modelmeta().custom_metadata_map["class_ids"])]
    results = []
    for record in json.loads(arguments.annotations.read_text())["images"]:
        with Image.open((arguments.images or arguments.annotations.parent) / record["file_name"]) as image:
            pixels = np.asarray(ImageOps.exif_transpose(image).convert("RGB"))
        boxes, scores, labels, count = session.run(None, {"image": pixels})
        for row in range(count[0]):
            x1, y1, x2, y2 = boxes[row].tolist()
            results.append(
                {
                    "image_id": record["id"],
                    "category_id": ids[labels[row]],
                    "bbox": [x1, y1, x2 - x1, y2 - y1],
                    "score": float(scores[row]),
                }
            )
    arguments.out.write_text(json.dumps(results))


if __name__ == "__main__":
    main()
