"""detect_onnx.py MODEL.onnx IMAGE: prints each object's score, box and name."""

import json
import sys

import numpy as np
import onnxruntime
from PIL import Image, ImageOps

session = onnxruntime.InferenceSession(sys.argv[1], providers=["CPUExecutionProvider"])
metadata = session.get_modelmeta().custom_metadata_map
classes = json.loads(metadata["classes"])

image = np.asarray(ImageOps.exif_transpose(Image.open(sys.argv[2])).convert("RGB"))
boxes, scores, labels, count = session.run(None, {"image": image})
for row in range(count[0]):
    if scores[row] >= float(metadata["min_score"]):
        print(scores[row], *boxes[row], classes[labels[row]])
