"""Runs an ONNX export in ONNX Runtime on the images of a COCO file, and writes results for `frcnn score`.

`frcnn check DATA --to-coco DIR` writes such a file, with the right ids, for a dataset of any format.
"""

import argparse
import json
import sys
from pathlib import Path

import onnxruntime

sys.path.insert(0, str(Path(__file__).parents[1] / "examples/python"))
from detect_onnx import detect, read_image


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
    metadata = session.get_modelmeta().custom_metadata_map
    ids = [json.loads(text) for text in json.loads(metadata["class_ids"])]
    results = []
    for record in json.loads(arguments.annotations.read_text())["images"]:
        pixels = read_image(
            (arguments.images or arguments.annotations.parent) / record["file_name"], metadata
        )
        for x1, y1, x2, y2, score, label in detect(session, pixels)[0][:, :6].tolist():
            results.append(
                {
                    "image_id": record["id"],
                    "category_id": ids[int(label)],
                    "bbox": [x1, y1, x2 - x1, y2 - y1],
                    "score": score,
                }
            )
    arguments.out.write_text(json.dumps(results))


if __name__ == "__main__":
    main()
