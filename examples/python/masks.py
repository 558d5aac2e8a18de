"""Turns the `masks` of an ONNX export into pixels of the image, as `frcnn predict` does it."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from tiles import Array


@dataclass
class Mask:
    """The pixels of a rectangle of the image, which holds all of the object."""

    left: int
    top: int
    pixels: NDArray[np.bool_]


def weights_along(start: float, end: float, side: int, pixels: range, pasting: str) -> Array:
    """[pixels, side]: the share of each cell in the bilinear interpolation at each pixel's centre."""
    cell = (end - start) / side
    if pasting == "rounded":
        first, last = math.trunc(start - cell), math.trunc(end + cell)
        cell = (last + 1 - first) / (side + 2)
        start = first + cell
    places = (np.array(pixels) + 0.5 - start) / cell - 0.5
    return np.asarray(np.maximum(1 - abs(places[:, None] - np.arange(side)), 0))


def paste(pieces: list[tuple[Array, Array]], window: Array, pasting: str) -> Mask:
    """The union, within `window`, of grids of probabilities that each lie over a box."""
    columns = range(math.floor(window[0]), math.ceil(window[2]))
    rows = range(math.floor(window[1]), math.ceil(window[3]))
    pixels: NDArray[np.bool_] = np.zeros((len(rows), len(columns)), bool)
    for grid, (x1, y1, x2, y2) in pieces:
        down = weights_along(y1, y2, len(grid), rows, pasting)
        pixels |= down @ grid @ weights_along(x1, x2, len(grid), columns, pasting).T > 0.5
    return Mask(columns.start, rows.start, pixels)


def paste_one(grid: Array, box: Array, height: int, width: int, pasting: str) -> Mask:
    margin = 2 + (box[2:] - box[:2]) / len(grid)  # Rounding can carry a mask past its box.
    window = np.clip(np.concatenate([box[:2] - margin, box[2:] + margin]), 0, [width, height] * 2)
    return paste([(grid, box)], window, pasting)
