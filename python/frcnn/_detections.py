"""What a model has found in one image."""

import functools
import json
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from frcnn import _native
from frcnn._errors import InputError
from frcnn._images import Image, native_image


def native_runs(masks: dict[str, Any]) -> _native.Masks:
    runs, counts = masks["runs"].ctypes.data, masks["run_counts"].ctypes.data
    return _native.Masks(runs, counts, None, masks["height"], masks["width"])


@dataclass(eq=False)
class Detections:
    """The best come first. Coordinates are in pixels of the image. A notebook shows it as its drawing."""

    boxes: NDArray[np.float32]  # [K, 4]: x1, y1, x2, y2
    scores: NDArray[np.float32]  # [K]
    labels: NDArray[np.int64]  # [K], into Model.classes
    _image: Image = field(repr=False)
    _model: dict[str, Any] = field(repr=False)
    # Each is None unless the model has that head.
    areas: NDArray[np.int64] | None = None  # [K]: the pixels of each mask
    _masks: dict[str, Any] | None = field(default=None, repr=False)  # as runs
    keypoints: NDArray[np.float32] | None = (
        None  # [K, P, 3]: x, y and score, as Model.keypoint_names has them
    )
    corners: NDArray[np.float32] | None = None  # [K, 4, 2], clockwise

    @functools.cached_property
    def masks(self) -> NDArray[np.bool_] | None:
        """[K, height, width]. It is made on first use, since a large image's may not fit the memory."""
        if self._masks is None:
            return None
        count = len(self._masks["run_counts"])
        masks = np.zeros((count, self._masks["height"], self._masks["width"]), np.bool_)
        _native.library().frcnn_fill_masks(native_runs(self._masks), count, masks.ctypes.data)
        return masks

    def __len__(self) -> int:
        return len(self.scores)

    def __getitem__(self, which: Any) -> "Detections":
        """Those that a NumPy index chooses, as in `found[found.scores > 0.8]`."""
        rows = np.atleast_1d(np.arange(len(self))[which])
        names = ("boxes", "scores", "labels", "areas", "masks", "keypoints", "corners")
        arrays = {name: value[rows] for name in names if (value := vars(self).get(name)) is not None}
        masks = arrays.pop("masks", None)
        chosen = replace(self, **arrays)
        if masks is not None:
            chosen.masks, chosen._masks = masks, None
        elif self._masks is not None:
            runs, counts = self._masks["runs"], self._masks["run_counts"]
            parts = np.split(runs, counts.cumsum())
            runs = np.concatenate([runs[:0], *(parts[row] for row in rows)])
            chosen._masks = self._masks | {"runs": runs, "run_counts": counts[rows]}
        return chosen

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
        shapes_given = self._native_masks(owners), self._native_points(owners)
        addresses = [array.ctypes.data for array in arrays]
        reply = _native.call(
            "frcnn_draw", json.dumps(self._model).encode(), image, *addresses, *shapes_given, count, as_jpeg
        )
        picture: NDArray[np.uint8] = reply["picture"]
        return picture

    def _native_points(self, owners: list[object]) -> _native.Points:
        points = _native.Points(keypoint_count=len(self._model["keypoints"]))
        for name, sides in (("keypoints", (points.keypoint_count, 3)), ("corners", (4, 2))):
            if getattr(self, name) is None:
                continue
            array = np.ascontiguousarray(getattr(self, name), np.float32)
            if array.shape != (len(self), *sides):
                raise InputError(f"{name} has the shape {array.shape}, not {(len(self), *sides)}")
            owners.append(array)
            setattr(points, name, array.ctypes.data)
        return points

    def _native_masks(self, owners: list[object]) -> _native.Masks | None:
        """The runs, unless the caller has had `masks` in hand and may have changed them."""
        if "masks" not in vars(self) and self._masks is not None:
            count, masks = len(self._masks["run_counts"]), native_runs(self._masks)
        elif self.masks is None:
            return None
        else:
            pixels = np.ascontiguousarray(self.masks, np.bool_)
            if pixels.ndim != 3:
                raise InputError(f"masks has the shape {pixels.shape}, not (detections, height, width)")
            owners.append(pixels)
            count, masks = len(pixels), _native.Masks(None, None, pixels.ctypes.data, *pixels.shape[1:])
        if count != len(self):
            raise InputError(f"there are {count} masks and {len(self)} boxes; found[index] selects from both")
        return masks
