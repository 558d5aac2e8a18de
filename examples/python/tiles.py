"""Detection in tiles, as `frcnn predict` does it.

Detections are rows of x1, y1, x2, y2, score, label, and a number by which the caller finds the mask. Any
further columns are x, y and a score for each point: the corners of a rotated box, which have the score
CORNER, and then the keypoints.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
import rotated
from numpy.typing import NDArray

Array: TypeAlias = NDArray[np.float64]
Image: TypeAlias = NDArray[np.uint8]

CORNER = 2
SAME_OBJECT_IOU = 0.5
BORDER_SHARE = 0.02  # An edge that is nearer than this to a tile's border may be cut.
TRUST_IN_PIECES = 0.05  # beside a view of the whole object
FITTING_SHARE = 0.5  # of a tile's side, up to which a tile that shows all of an object judges it
VISIBLE_SHARE = 0.25  # of a tile's side, from which the next level should see an object too
CONFIRMING_SCORE = 0.5  # of the object's score
ENCLOSING_SCORE = 0.8  # likewise
ENCLOSED_SHARE = 0.7  # of the object's area


def area(boxes: Array) -> Array:
    return np.asarray(np.maximum(boxes[..., 2:4] - boxes[..., :2], 0).prod(-1))


def longer_side(boxes: Array) -> Array:
    return np.asarray((boxes[..., 2:4] - boxes[..., :2]).max(-1))


def common_part(a: Array, b: Array) -> Array:
    return np.concatenate([np.maximum(a[..., :2], b[..., :2]), np.minimum(a[..., 2:4], b[..., 2:4])], -1)


def iou(a: Array, b: Array) -> Array:
    shared = area(common_part(a, b))
    return shared / np.maximum(area(a) + area(b) - shared, 1e-12)


def points_of(row: Array) -> Array:
    return row[7:].reshape(-1, 3)


def corners_of(row: Array) -> Array:
    return np.asarray(points_of(row)[points_of(row)[:, 2] == CORNER, :2])


def overlaps(rows: Array, row: Array) -> Array:
    """The IoUs of rotated boxes if there are any, and else of upright ones."""
    ious = iou(rows, row)
    for index in np.flatnonzero(ious) if len(corners_of(row)) else ():
        ious[index] = rotated.iou(corners_of(rows[index]), corners_of(row))
    return ious


def agreement(a: Array, tile_of_a: Array, b: Array, tile_of_b: Array) -> float:
    """The IoU of the parts that each other's tile shows."""
    if not len(corners_of(a)):
        return float(iou(common_part(a, tile_of_b), common_part(b, tile_of_a)))
    return rotated.iou(
        rotated.part_within(corners_of(a), tile_of_b), rotated.part_within(corners_of(b), tile_of_a)
    )


def joined_points(pieces: Array) -> Array:
    """Each keypoint of the surest piece, and the rotated box around all pieces."""
    points = points_of(pieces[0]).copy()
    for piece in pieces[1:]:
        is_surer = points_of(piece)[:, 2] > points[:, 2]
        points[is_surer] = points_of(piece)[is_surer]
        if len(corners_of(piece)):
            points[:4, :2] = rotated.smallest_rectangle(np.concatenate([points[:4, :2], corners_of(piece)]))
    return points.ravel()


def placed(rows: Array, x: int, y: int, scale: int) -> Array:
    points = rows[:, 7:].reshape(len(rows), (rows.shape[1] - 7) // 3, 3)
    points = np.where(points[..., 2:] > 0, (points + [x, y, 0]) * [scale, scale, 1], 0)
    return np.hstack([(rows[:, :4] + [x, y, x, y]) * scale, rows[:, 4:7], points.reshape(rows[:, 7:].shape)])


@dataclass
class Level:
    """The image at one scale. Boxes are in pixels of the full image."""

    tiles: Array
    borders: NDArray[np.bool_]  # for each side of each tile, whether the image goes on beyond it
    found: list[Array]  # in each tile

    @property
    def side(self) -> float:
        return float(longer_side(self.tiles[0]))

    def shows(self, box: Array) -> bool:
        room = (box - self.tiles) * [1, 1, -1, -1] >= BORDER_SHARE * self.side
        return bool(longer_side(box) <= FITTING_SHARE * self.side and (room | ~self.borders).all(1).any())


def starts_along(length: int, side: int, overlap: float) -> list[int]:
    gaps = math.ceil((length - side) / (side * (1 - overlap)))
    return [(length - side) * index // max(gaps, 1) for index in range(gaps + 1)]


def look(detect: Callable[[Image], Array], image: Image, tile: int, overlap: float) -> Iterator[Level]:
    """Covers the image with tiles, and halves it until it fits one."""
    scale = 1
    while True:
        height, width = image.shape[:2]
        high, wide = min(height, tile), min(width, tile)
        tiles = [
            (x, y, x + wide, y + high)
            for y in starts_along(height, high, overlap)
            for x in starts_along(width, wide, overlap)
        ]
        found = [placed(detect(image[y1:y2, x1:x2]), x1, y1, scale) for x1, y1, x2, y2 in tiles]
        yield Level(np.array(tiles, float) * scale, np.array(tiles) != [0, 0, width, height], found)
        if len(tiles) == 1 or min(height, width) < 2:
            return
        blocks = image[: height // 2 * 2, : width // 2 * 2].reshape(height // 2, 2, width // 2, 2, 3)
        image, scale = ((blocks.sum((1, 3), dtype=np.uint16) + 2) // 4).astype(np.uint8), 2 * scale


def stitch(level: Level, pieces: list[Array]) -> Iterator[tuple[Array, bool]]:
    """Each object of a level, and whether one tile has seen it whole."""
    rows = np.concatenate(level.found)
    views: NDArray[np.intp] = np.repeat(np.arange(len(level.found)), [len(found) for found in level.found])
    cuts = level.borders[views] & (abs(rows[:, :4] - level.tiles[views]) < BORDER_SHARE * level.side)
    order = np.argsort(-rows[:, 4] * np.where(cuts.any(1), 0.5, 1), kind="stable")
    rows, views, cuts = rows[order], views[order], cuts[order]
    objects: list[list[int]] = []
    object_of: list[list[int]] = []
    for index, (row, view) in enumerate(zip(rows, views, strict=True)):
        near = np.flatnonzero((rows[:index, 5] == row[5]) & (area(common_part(rows[:index], row)) > 0))
        best, members = SAME_OBJECT_IOU, []
        for other in near:
            shared = agreement(row, level.tiles[view], rows[other], level.tiles[views[other]])
            if shared > best and view not in views[object_of[other]]:
                best, members = shared, object_of[other]
        if not members:
            objects.append(members)
        members.append(index)
        object_of.append(members)
    for members in objects:
        own, whole = rows[members], ~cuts[members].any(1)
        trust = area(own) * np.where(whole, 1, TRUST_IN_PIECES)
        weights = (trust * own[:, 4])[:, None] * ~cuts[members]
        if weights.sum(0).min() > 0 and area(box := np.average(own[:, :4], 0, weights)) > 0:
            score = own[whole, 4].max() if whole.any() else np.average(own[:, 4], weights=trust)
            pieces.append(own[whole][:1] if whole.any() else own)
            yield (
                np.array([*box, score, own[0, 5], len(pieces) - 1, *joined_points(pieces[-1])]),
                bool(whole.any()),
            )


def join_levels(levels: list[Level], pieces: list[Array]) -> Iterator[tuple[Array, int, bool]]:
    """Each object, the coarsest level that confirms it, and whether one tile has seen it whole."""
    seen = [
        (row, number, whole) for number, level in enumerate(levels) for row, whole in stitch(level, pieces)
    ]
    seen.sort(key=lambda entry: -entry[0][4] * (1 if entry[2] else 0.5))
    leaders = np.zeros((len(seen), levels[0].found[0].shape[1]))
    objects: list[dict[int, tuple[Array, bool]]] = []
    for row, number, whole in seen:
        ious = overlaps(leaders[: len(objects)], row) * (leaders[: len(objects), 5] == row[5])
        free = [index for index in np.flatnonzero(ious > SAME_OBJECT_IOU) if number not in objects[index]]
        if free:
            objects[free[ious[free].argmax()]][number] = row, whole
        else:
            leaders[len(objects)] = row
            objects.append({number: (row, whole)})
    for by_level in objects:
        numbers, own = np.array(list(by_level)), np.array([row for row, _ in by_level.values()])
        wholes = np.array([whole for _, whole in by_level.values()])
        weights = own[:, 4] * np.where(wholes, 1, TRUST_IN_PIECES) / 4.0**numbers
        box = np.average(own[:, :4], 0, weights)
        judge = next((number for number, level in enumerate(levels) if level.shows(box)), len(levels))
        if numbers.min() <= judge:
            score = own[numbers <= judge, 4].max()
            reach = numbers[own[:, 4] >= CONFIRMING_SCORE * score].max()
            yield np.array([*box, score, *own[weights.argmax(), 5:]]), reach, bool(wholes.any())


def mostly_encloses(outer: Array, inner: Array) -> bool:
    if not len(corners_of(inner)):
        return bool(
            area(outer) > area(inner) and area(common_part(outer, inner)) > ENCLOSED_SHARE * area(inner)
        )
    large, small = corners_of(outer), corners_of(inner)
    size = rotated.area(small)
    return rotated.area(large) > size and rotated.intersection(small, large) > ENCLOSED_SHARE * size


def merge(levels: list[Level]) -> tuple[Array, list[Array]]:
    """One row for each object, without the parts of larger objects that tiles have taken for objects.

    A row's number is an index into the second result, which has the tiles' rows that make up its mask.
    """
    pieces: list[Array] = []
    objects = list(join_levels(levels, pieces))
    rows: Array = np.reshape([row for row, _, _ in objects], (-1, levels[0].found[0].shape[1]))
    reaches = np.array([reach if whole else -1 for _, reach, whole in objects])
    kept = []
    for row, reach, _ in objects:
        may_enclose = (reaches > reach) & (rows[:, 4] >= ENCLOSING_SCORE * row[4]) & (iou(rows, row) > 0)
        may_enclose &= longer_side(rows) > FITTING_SHARE * levels[reach].side
        is_enclosed = any(mostly_encloses(other, row) for other in rows[may_enclose])
        kept.append(longer_side(row) < VISIBLE_SHARE * levels[reach].side or not is_enclosed)
    return rows[np.array(kept, bool)], pieces


def suppress_overlaps(rows: Array, most_iou: float, across_classes: bool) -> Array:
    rows = rows[np.argsort(-rows[:, 4], kind="stable")]
    kept: NDArray[np.bool_] = np.zeros(len(rows), bool)
    for index, row in enumerate(rows):
        rivals = rows[kept & (across_classes | (rows[:, 5] == row[5]))]
        kept[index] = not (overlaps(rivals, row) > most_iou).any()
    return rows[kept]
