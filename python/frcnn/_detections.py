"""What a model has found in one image."""

import json
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from frcnn import _native
from frcnn._errors import InputError
from frcnn._images import Image, native_image


@dataclass(eq=False)
class Detections:
    """The best come first. Coordinates are in pixels of the image. A notebook shows it as its drawing."""

    boxes: NDArray[np.float32]  # [K, 4]: x1, y1, x2, y2
    scores: NDArray[np.float32]  # [K]
    labels: NDArray[np.int64]  # [K], into Model.classes
    _image: Image = field(repr=False)
    _model: dict[str, Any] = field(repr=False)
    # Each is None unless the model has that head.
    masks: NDArray[np.bool_] | None = None
    keypoints: NDArray[np.float32] | None = None
    corners: NDArray[np.float32] | None = None

    def __len__(self) -> int:
        return len(self.scores)

    def draw(self) -> NDArray[np.uint8]:
        """A copy of the image with the detections on it, as uint8 RGB."""
        return self._picture(as_jpeg=False)

    def _repr_jpeg_(self) -> bytes:
        return bytes(self._picture(as_jpeg=True))

    def _picture(self, as_jpeg: bool) -> NDArray[np.uint8]:
        arrays = [
            np.ascontiguousarray(self.boxes, np.float32),
            np.ascontiguousarray(self.scores, np.float32),
            np.ascontiguousarray(self.labels, np.int64),
        ]
        count = len(self)
        if (shapes := [array.shape for array in arrays]) != [(count, 4), (count,), (count,)]:
            raise InputError(f"boxes, scores and labels have the shapes {shapes}, which do not agree")
        owners: list[object] = []
        image = native_image(self._image, owners)
        addresses = [array.ctypes.data for array in arrays]
        reply = _native.call(
            "frcnn_draw", json.dumps(self._model).encode(), image, *addresses, count, as_jpeg
        )
        picture: NDArray[np.uint8] = reply["picture"]
        return picture
