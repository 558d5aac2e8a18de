"""quantize_int8.py MODEL.onnx IMAGES OUT.onnx: makes an export int8, for ONNX Runtime on a CPU.

IMAGES is a folder of training images, of which up to 32 set the ranges.
"""

import sys
from pathlib import Path

import numpy as np
import onnx
from onnxruntime.quantization import CalibrationDataReader, QuantFormat, QuantType, quantize_static
from PIL import Image, ImageOps


class Images(CalibrationDataReader):  # type: ignore[misc,unused-ignore]
    def __init__(self, folder: Path) -> None:
        files = sorted(file for file in folder.rglob("*") if file.suffix.lower() in (".jpg", ".jpeg", ".png"))
        if not files:
            raise SystemExit(f"{folder} holds no JPEG or PNG files")
        self.files = files[:: -(-len(files) // 32)]

    def get_next(self) -> dict[str, np.ndarray] | None:
        if not self.files:
            return None
        return {"image": np.asarray(ImageOps.exif_transpose(Image.open(self.files.pop())).convert("RGB"))}


# Scores and box deltas need more than 8 bits, and so does all the arithmetic on boxes. So do a ConvNeXt's
# stem and depthwise layers.
FLOAT_LAYERS = ("cls_logits", "cls_score", "bbox_pred", "stem", "conv_dw")
nodes = onnx.load(sys.argv[1]).graph.node
layers = [node for node in nodes if node.op_type in ("Conv", "Gemm")]
quantize_static(
    sys.argv[1],
    sys.argv[3],
    Images(Path(sys.argv[2])),
    quant_format=QuantFormat.QDQ,
    op_types_to_quantize=["Conv", "Gemm", "Relu"],
    nodes_to_quantize=[
        node.name for node in layers if not any(name in "".join(node.input) for name in FLOAT_LAYERS)
    ],
    per_channel=True,
    activation_type=QuantType.QUInt8,
    weight_type=QuantType.QInt8,
    reduce_range=True,  # Processors without VNNI would overflow.
)
