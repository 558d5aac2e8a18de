"""Rotated boxes as arrays of four corners, [..., 4, 2], for merging tiles as `frcnn predict` does."""

from typing import TypeAlias

import cv2
import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[np.float64]
SQUARE = np.array([[-1.0, -1], [1, -1], [1, 1], [-1, 1]])


def area(corners: Array) -> float:
    """Of any polygon."""
    x, y = (corners - corners[:1]).T
    return float(abs(x @ np.roll(y, 1) - y @ np.roll(x, 1)) / 2)


def clip(corners: Array, low: Array, high: Array) -> Array:
    """The part of a convex polygon in an upright box."""
    for axis, limit, sign in ((0, low[0], 1), (0, high[0], -1), (1, low[1], 1), (1, high[1], -1)):
        kept, room = [], sign * (corners[:, axis] - limit)
        for index, (start, end) in enumerate(zip(corners, np.roll(corners, -1, 0), strict=True)):
            before, after = room[index], room[(index + 1) % len(room)]
            kept += [start] if before >= 0 else []
            kept += (
                [start + (end - start) * before / (before - after)] if (before >= 0) != (after >= 0) else []
            )
        corners = np.reshape(kept, (-1, 2))
    return corners


def half_sides(corners: Array) -> Array:
    return np.asarray(SQUARE.T @ corners / 4)


def in_frame_of(corners: Array, points: Array) -> Array:
    """Where `points` lie if the box is the square from -1 to 1."""
    return np.asarray((points - corners.mean(0)) @ np.linalg.pinv(half_sides(corners)))


def intersection(a: Array, b: Array) -> float:
    return area(clip(in_frame_of(a, b), SQUARE[0], SQUARE[2])) * area(a) / 4


def iou(a: Array, b: Array) -> float:
    shared = intersection(a, b)
    return shared / max(area(a) + area(b) - shared, 1e-12)


def box_along(frame: Array, points: Array) -> Array:
    """The smallest box around `points` with the directions of `frame`."""
    inside = in_frame_of(frame, points)
    own = np.where(SQUARE < 0, inside.min(0), inside.max(0))
    return np.asarray(own @ half_sides(frame) + frame.mean(0))


def part_within(corners: Array, window: Array) -> Array:
    visible = clip(corners, window[:2], window[2:4])
    return box_along(corners, visible) if area(visible) > 0 else corners


def smallest_rectangle(points: Array) -> Array:
    angle = np.radians((cv2.minAreaRect((points - points[0]).astype(np.float32))[2] + 45) % 90 - 45)
    return box_along(SQUARE @ [[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]], points)
