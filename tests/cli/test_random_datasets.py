"""A random dataset, written in each format with its writers' variations, reads back as the same boxes."""

import csv
import io
import json
import math
import random
from xml.sax.saxutils import escape, quoteattr

import numpy as np
import pytest
from dataset_files import Checked, Picture, near, put, put_image
from pycocotools import mask as coco_mask

CLASSES = ["cat", "traffic light", "R&D <1>", "бочка", "木箱", "clé"]
STEMS = ["plain", "two words", "v1.2", "été", "写真", "100%"]


def draw_pictures(chance, classes):
    pictures = []
    for number in range(chance.randint(2, 6)):
        across, down = chance.randint(40, 160), chance.randint(40, 160)
        boxes = []
        for _ in range(chance.randint(0 if number else 2, 6)):
            (x, right), (y, bottom) = (sorted(chance.sample(range(side + 1), 2)) for side in (across, down))
            boxes.append((chance.choice(classes), x, y, right - x, bottom - y))
        extension = chance.choice(["png", "jpg", "JPG", "bmp"])
        pictures.append(Picture(f"{chance.choice(STEMS)}-{number}.{extension}", boxes, (across, down)))
    return pictures


def diamond(chance, x, y, w, h):
    """A polygon that touches each side of the box."""
    a, b, c, d = (chance.uniform(0.1, 0.9) for _ in range(4))
    return [(x + a * w, y), (x + w, y + b * h), (x + c * w, y + h), (x, y + d * h)]


def turned(chance, x, y, w, h):
    """The centre, size and degrees of a rectangle whose bounds are the box."""
    tilt = chance.uniform(0, 0.9) * math.atan(min(w / h, h / w))
    cos, sin = math.cos(tilt), math.sin(tilt)
    size = [(a * cos - b * sin) / math.cos(2 * tilt) for a, b in ((w, h), (h, w))]
    quarters = chance.randrange(4)
    degrees = chance.choice([-1, 1]) * math.degrees(tilt) + 90 * quarters
    return x + w / 2, y + h / 2, *(size[::-1] if quarters % 2 else size), degrees


def shuffled(chance, mapping):
    return dict(chance.sample(list(mapping.items()), len(mapping)))


def encoded(chance, text):
    text = text.replace("\n", chance.choice(["\n", "\r\n"]))
    return text.encode(
        chance.choice(["utf-8", "utf-8", "utf-8-sig", "utf-16", "utf-16-le"])
        if text[:1].isascii()
        else "utf-8"
    )


def coco_shape(chance, size, x, y, w, h):
    cx, cy, along, across, degrees = turned(chance, x, y, w, h)
    unturned = [cx - along / 2, cy - across / 2, along, across]
    pixels = np.zeros(size[::-1], np.uint8, order="F")
    pixels[y, x + chance.randrange(w)] = pixels[y + h - 1, x] = pixels[y + chance.randrange(h), x + w - 1] = 1
    packed = {"size": size[::-1], "counts": coco_mask.encode(pixels)["counts"].decode()}
    edges = np.flatnonzero(np.diff(pixels.ravel("F"), prepend=0))
    runs = {"size": size[::-1], "counts": np.diff([0, *edges, pixels.size]).tolist()}
    polygon = [[value for point in diamond(chance, x, y, w, h) for value in point]]
    return chance.choice(
        [
            {"bbox": [x, y, w, h], "iscrowd": 0, "ignore": 0, "segmentation": []},
            {"bbox": [x, y, w, h], "iscrowd": False, "isbbox": True, "segmentation": polygon, "metadata": {}},
            {"bbox": [x, y, w, h], "iscrowd": 1, "segmentation": runs, "attributes": {"occluded": False}},
            {"bbox": unturned, "attributes": {"occluded": True, "rotation": degrees, "track_id": 3}},
            {"bbox": unturned, "rotation": degrees, "score": 0.5},
            {"bbox": [x, y, x + w, y + h], "bbox_mode": 0},
            {"bbox": [cx, cy, along, across, degrees], "bbox_mode": 4},
            *({"segmentation": shape} for shape in (polygon, packed, runs)),
        ]
    )


def write_coco(chance, folder, pictures, classes):
    ids = dict(zip(classes, chance.sample(range(100), len(classes)), strict=True))
    coco = {
        "images": [],
        "annotations": [],
        "categories": [{"id": id, "name": name} for name, id in ids.items()],
    }
    for picture, id in zip(pictures, chance.sample(range(10**9), len(pictures)), strict=True):
        size = chance.choice([{}, dict(zip(("width", "height"), picture.size, strict=True))])
        coco["images"].append(shuffled(chance, {"id": id, "file_name": picture.name, "license": 0} | size))
        for name, *box in picture.boxes:
            entry = {"image_id": chance.choice([id, str(id)]), "category_id": ids[name]}
            coco["annotations"].append(shuffled(chance, entry | coco_shape(chance, picture.size, *box)))
    text = json.dumps(
        shuffled(chance, coco), indent=chance.choice([None, 2]), ensure_ascii=chance.random() < 0.5
    )
    put(folder / "annotations.json", encoded(chance, text))


def tags(values):
    return "".join(f"<{tag}>{value}</{tag}>\n" for tag, value in values.items())


def voc_shape(chance, x, y, w, h):
    def box(x, y, w, h):
        return tags(shuffled(chance, {"xmin": x, "ymin": y, "xmax": x + w, "ymax": y + h}))

    cx, cy, along, across, degrees = turned(chance, x, y, w, h)
    unturned = box(cx - along / 2, cy - across / 2, along, across)
    points = list(enumerate(diamond(chance, x, y, w, h), 1))
    numbered = "".join(tags({f"x{n}": px, f"y{n}": py}) for n, (px, py) in points)
    return chance.choice(
        [
            {
                "bndbox": box(x, y, w, h),
                "pose": "Unspecified",
                "truncated": 1,
                "difficult": chance.choice([0, ""]),
            },
            {
                "bndbox": box(x, y, w, h),
                "polygon": numbered,
                "part": tags({"name": "head", "bndbox": box(0, 0, 1, 1)}),
            },
            {
                "bndbox": unturned,
                "attributes": tags({"attribute": tags({"name": "rotation", "value": degrees})}),
            },
            {"bndbox": unturned, "rotation": degrees},
            {"robndbox": tags({"cx": cx, "cy": cy, "w": along, "h": across, "angle": math.radians(degrees)})},
            {"polygon": numbered},
            {
                "polygon": "".join(tags({"pt": tags({"x": px, "y": py})}) for _, (px, py) in points),
                "deleted": 0,
            },
        ]
    )


def write_voc(chance, folder, pictures, _):
    for picture in pictures:
        objects = [
            shuffled(chance, {"name": escape(name)} | voc_shape(chance, *box)) for name, *box in picture.boxes
        ]
        text = tags({"annotation": "".join(tags({"object": tags(fields)}) for fields in objects)})
        put((folder / "Annotations" / picture.name).with_suffix(".xml"), encoded(chance, text))


def yolo_row(chance, style, size, x, y, w, h):
    box = [(x + w / 2) / size[0], (y + h / 2) / size[1], w / size[0], h / size[1]]
    polygon = [
        value / side for point in diamond(chance, x, y, w, h) for value, side in zip(point, size, strict=True)
    ]
    return {
        "plain": chance.choice([box, polygon]),
        "confidence": [*chance.choice([box, polygon]), chance.random()],
        "track": [*box, chance.random(), chance.randint(1, 3)],
        "pose": box
        + [value for _ in range(4) for value in (chance.random(), chance.random(), chance.randrange(3))],
    }[style]


def write_yolo(chance, folder, pictures, classes):
    style = chance.choice(["plain", "confidence", "track", "pose"])
    for picture in pictures:
        rows = [
            [classes.index(name), *yolo_row(chance, style, picture.size, *box)]
            for name, *box in picture.boxes
        ]
        text = "".join(chance.choice([" ", "\t", "  "]).join(map(str, row)) + "\n" for row in rows)
        put((folder / "labels" / picture.name).with_suffix(".txt"), encoded(chance, text))
    by_id = [{"id": id, "name": name} for id, name in enumerate(classes)]
    for name, text in chance.choice(
        [
            {"classes.txt": "\n".join(classes)},
            {"data.yaml": "names:\n" + "".join(f"  {id}: '{name}'\n" for id, name in enumerate(classes))},
            {"classes.txt": "\n".join(sorted(classes)), "notes.json": json.dumps({"categories": by_id})},
        ]
    ).items():
        put(folder / name, text.encode(chance.choice(["utf-8", "utf-8-sig", "utf-16"])))


def cvat_shape(chance, x, y, w, h):
    cx, cy, along, across, degrees = turned(chance, x, y, w, h)
    unturned = {"xtl": cx - along / 2, "ytl": cy - across / 2, "xbr": cx + along / 2, "ybr": cy + across / 2}
    return chance.choice(
        [
            (
                "box",
                {"xtl": x, "ytl": y, "xbr": x + w, "ybr": y + h},
                '<attribute name="ignore">false</attribute>',
            ),
            ("box", unturned | {"rotation": degrees}, ""),
            ("box", unturned, f'<attribute name="rotation">{degrees}</attribute>'),
            ("ellipse", {"cx": cx, "cy": cy, "rx": h / 2, "ry": w / 2, "rotation": 90}, ""),
            ("polygon", {"points": ";".join(f"{px},{py}" for px, py in diamond(chance, x, y, w, h))}, ""),
            ("mask", {"rle": f"0, {w * h}", "left": x, "top": y, "width": w, "height": h}, ""),
        ]
    )


def write_cvat(chance, folder, pictures, _):
    text = "<annotations>\n"
    for picture in pictures:
        text += (
            f'<image name={quoteattr(picture.name)} width="{picture.size[0]}" height="{picture.size[1]}">\n'
        )
        for name, *box in picture.boxes:
            tag, fields, inner = cvat_shape(chance, *box)
            fields = shuffled(
                chance, fields | {"label": name, "source": "manual", "occluded": 0, "z_order": 0}
            )
            pairs = " ".join(f"{key}={quoteattr(str(value))}" for key, value in fields.items())
            text += f"<{tag} {pairs}>{inner}</{tag}>\n"
        text += "</image>\n"
    put(folder / "annotations.xml", encoded(chance, text + "</annotations>\n"))


def labelme_shapes(chance, group, x, y, w, h):
    corners = chance.sample(chance.choice([[(x, y), (x + w, y + h)], [(x + w, y), (x, y + h)]]), 2)
    points = diamond(chance, x, y, w, h)
    return chance.choice(
        [
            [
                {
                    "shape_type": "rectangle",
                    "points": corners,
                    "group_id": None,
                    "flags": {},
                    "description": "",
                }
            ],
            [{"shape_type": "polygon", "points": points, "group_id": group, "mask": None}],
            [{"points": points, "line_color": None, "fill_color": [255, 0, 0, 128]}],
            [
                {"shape_type": "polygon", "points": part, "group_id": group}
                for part in (points[:3], points[1:])
            ],
        ]
    )


def write_labelme(chance, folder, pictures, _):
    for picture in pictures:
        shapes = [
            shuffled(chance, {"label": name} | shape)
            for group, (name, *box) in enumerate(picture.boxes)
            for shape in labelme_shapes(chance, group, *box)
        ]
        path = chance.choice(["", "..\\images\\", "C:/gone/"]) + picture.name
        size = chance.choice([{}, dict(zip(("imageWidth", "imageHeight"), picture.size, strict=True))])
        about = {
            "version": "5.2.1",
            "flags": {},
            "shapes": shapes,
            "imagePath": path,
            "imageData": None,
        } | size
        text = json.dumps(shuffled(chance, about), indent=2, ensure_ascii=chance.random() < 0.5)
        put(
            (folder / chance.choice(["images", "labels"]) / picture.name).with_suffix(".json"),
            encoded(chance, text),
        )


def write_csv(chance, folder, pictures, _):
    names, numbers = chance.choice(
        [
            ("xmin ymin xmax ymax", lambda x, y, w, h: (x, y, x + w, y + h)),
            ("Left Top Width Height", lambda *box: box),
            ("cx cy w h", lambda x, y, w, h: (x + w / 2, y + h / 2, w, h)),
        ]
    )
    header = [chance.choice(["filename", "Image"]), chance.choice(["class", "LABEL"]), *names.split()]
    mark, text = chance.choice(".,"), io.StringIO()
    writer = csv.DictWriter(
        text,
        chance.sample(header, len(header)),
        delimiter=chance.choice(",;\t"),
        lineterminator="\n",
        quoting=chance.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    )
    text.write(chance.choice(["", "Boxes of the year\n\n"]))
    writer.writeheader()
    for picture in pictures:
        rows = [
            [name, *(str(value).replace(".", mark) for value in numbers(*box))]
            for name, *box in picture.boxes
        ]
        writer.writerows(dict(zip(header, [picture.name, *row], strict=False)) for row in rows or [[]])
    put(folder / "boxes.csv", encoded(chance, text.getvalue()))


WRITERS = {
    "coco": write_coco,
    "voc": write_voc,
    "yolo": write_yolo,
    "cvat": write_cvat,
    "labelme": write_labelme,
    "csv": write_csv,
}


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize("kind", WRITERS)
def test_the_same_boxes_come_back(frcnn, tmp_path, kind, seed):
    chance = random.Random(seed)
    classes = chance.sample(CLASSES, chance.randint(1, 4))
    pictures = draw_pictures(chance, classes)
    for picture in pictures:
        put_image(tmp_path / "images" / picture.name, picture.size)
    WRITERS[kind](chance, tmp_path, pictures, classes)

    checked = Checked(frcnn, tmp_path)
    assert checked.boxes("all") == near({picture.name: picture.boxes for picture in pictures}, 1e-6)
    assert checked.report["splits"]["all"]["ignored_boxes"] == 0
    shapes = {"shape_as_box", "polygon_rows", "grouped_shapes"}
    assert set(checked.kinds) <= shapes | {"extra_columns", "masks_as_crowds", "classes_aligned"}
    assert all(field["harmless"] for field in checked.report["unused_fields"].values())
