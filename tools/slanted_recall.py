"""slanted_recall.py TRUTH.json RESULTS.json CLASS: how well the clearly slanted objects of a class are found.

TRUTH is a COCO file whose polygons are rotated boxes, and RESULTS comes from `frcnn eval --save-results`. An
object is slanted if it fills less than 65% of its upright box. A detection without `corners` counts as its
upright box.
"""

import json
import sys
from pathlib import Path
from typing import Any

import numpy as np
import shapely

MOST_FILL, LEAST_SCORE, LEAST_IOU = 0.65, 0.1, 0.5


def outline(entry: dict[str, Any]) -> Any:
    x, y, width, height = entry["bbox"]
    return (
        shapely.Polygon(entry["corners"]) if "corners" in entry else shapely.box(x, y, x + width, y + height)
    )


def main() -> None:
    truth, results = (json.loads(Path(name).read_text()) for name in sys.argv[1:3])
    (category,) = (entry["id"] for entry in truth["categories"] if entry["name"] == sys.argv[3])
    results = [each for each in results if each["category_id"] == category and each["score"] >= LEAST_SCORE]
    best = []
    for entry in truth["annotations"]:
        box = shapely.Polygon(np.reshape(entry["segmentation"], (-1, 2)))
        if entry["category_id"] == category and box.area < MOST_FILL * outline(entry).area:
            found = [outline(each) for each in results if each["image_id"] == entry["image_id"]]
            best.append(
                max((box.intersection(each).area / box.union(each).area for each in found), default=0)
            )
    share = np.mean(np.array(best) >= LEAST_IOU)
    print(f"{len(best)} slanted objects: {share:.1%} found, and a mean IoU of {np.mean(best):.3f} over all")


if __name__ == "__main__":
    main()
