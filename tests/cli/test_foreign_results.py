"""Results files that number images or classes in their own way, and LVIS's federated labels."""

import json

import pytest
from dataset_files import Picture, edit, put, write_dataset

CLASSES = ["cat", "dog", "emu"]
# Each has one box, in a place of its own.
PICTURES = [
    Picture(f"{n}.png", [(CLASSES[n % 3], 24 * (n % 4), 25 * (n // 4 % 3), 20, 20)]) for n in range(1, 13)
]


@pytest.fixture
def score(frcnn, tmp_path):
    def run(kind, describe, pictures=PICTURES, status=0, wrap=lambda rows: rows):
        """`describe` gives the fields that name a perfect detection's image and class."""
        write_dataset(kind, tmp_path / "data", CLASSES, val=pictures)
        rows = [
            {"bbox": box, "score": 0.9} | describe(index, picture.name, CLASSES.index(name))
            for index, picture in enumerate(pictures)
            for name, *box in picture.boxes
        ]
        done = frcnn(
            "score",
            put(tmp_path / "r.json", json.dumps(wrap(rows))),
            "--data",
            tmp_path / "data",
            "--json",
            status=status,
        )
        return json.loads(done.stdout)["AP"] if status == 0 else None, done.stderr

    return run


@pytest.mark.parametrize("kind", ["yolo", "coco"])
@pytest.mark.parametrize("pattern", ["dock_{}", "{}", "000{}"])
def test_images_are_found_by_their_stems(score, kind, pattern):
    def as_ultralytics(_, file, label):
        return {"image_id": int(file[:-4]) if file[:-4].isdigit() else file[:-4], "category_id": label + 1}

    pictures = [Picture(pattern.format(picture.name), picture.boxes) for picture in PICTURES]
    ap, log = score(kind, as_ultralytics, pictures)
    assert ap == 1 and "file names" in log


def test_the_datasets_own_ids_win_over_stems_that_fit_as_well(score):
    ids = {name: id for id, name in enumerate(sorted(picture.name for picture in PICTURES), 1)}
    ap, log = score("yolo", lambda _, file, label: {"image_id": ids[file], "category_id": label + 1})
    assert ap == 1 and "warning" not in log


def test_names_win_over_numbers(score):
    def named(index, file, label):
        return {
            "image_id": 11 - index,
            "file_name": f"C:\\val\\{file}",
            "category_id": label,
            "category_name": CLASSES[label],
        }

    def as_coco_file(rows):
        images = [{"id": 11 - index, "file_name": picture.name} for index, picture in enumerate(PICTURES)]
        return {
            "annotations": rows,
            "images": images,
            "categories": [{"id": id, "name": name} for id, name in enumerate(CLASSES)],
        }

    assert score("coco", named)[0] == 1
    assert (
        score(
            "coco", lambda index, _, label: {"image_id": 11 - index, "category_id": label}, wrap=as_coco_file
        )[0]
        == 1
    )


@pytest.mark.parametrize(("shift", "words"), [(0, "one too low"), (2, "one too high")])
def test_shifted_classes_are_called_so(score, shift, words):
    def shifted(index, _, label):
        return {"image_id": index, "category_id": label + shift}

    assert f"all category ids look {words}" in score("coco", shifted)[1]
    # Here every id is listed, and only the boxes tell.
    assert (
        words
        in score("coco", shifted, wrap=lambda rows: [row for row in rows if 1 <= row["category_id"] <= 3])[1]
    )


def test_names_go_by_their_folders_and_none_is_passed_over(score):
    pictures = [Picture(f"cam{n}/0001.png", picture.boxes) for n, picture in enumerate(PICTURES)]

    def named(index, file, label):
        return {
            "image_id": 11 - index,
            "file_name": file,
            "category_id": 3 - label,
            "category_name": CLASSES[label].upper(),
        }

    assert score("coco", named, pictures)[0] == 1
    log = score("coco", named, pictures, 2, lambda rows: [*rows[1:], rows[0] | {"file_name": "other.png"}])[1]
    assert "other.png is not in split" in log


def test_other_orders_and_conventions_are_noticed(score):
    def plain(index, _, label):
        return {"image_id": index, "category_id": label + 1}

    def as_corners(rows):
        return [
            row | {"bbox": [*row["bbox"][:2], row["bbox"][0] + 20, row["bbox"][1] + 20], "bbox_mode": 0}
            for row in rows
        ]

    assert score("coco", plain, wrap=as_corners)[0] == 1
    assert "in another order" in score("coco", lambda index, _, label: plain(index, _, 2 - label))[1]
    assert "hardly any" in score("coco", lambda index, _, label: plain((index + 6) % 12, _, label))[1]


def test_shifted_images_are_called_so(score):
    def shifted(index, _, label):
        return {"image_id": index - 1, "category_id": label + 1}

    pictures = [Picture(f"p{picture.name}", picture.boxes) for picture in PICTURES]
    assert "image ids look one too low" in score("coco", shifted, pictures, status=2)[1]
    assert "image ids look one too low" in score("coco", shifted, pictures, wrap=lambda rows: rows[1:])[1]


@pytest.mark.parametrize(
    ("absent", "incomplete", "stray_image", "ap"),
    [([], [], 1, 1), ([1], [], 1, 0.5), ([], [], 0, 0.5), ([], [1], 0, 1)],
)
def test_lvis_judges_only_what_was_looked_for(frcnn, tmp_path, absent, incomplete, stray_image, ap):
    file = write_dataset("coco", tmp_path, val=[Picture("a.png", [("cat", 0, 0, 20, 20)]), Picture("b.png")])
    for name, lists in {"a.png": ([], incomplete), "b.png": (absent, [])}.items():
        edit(
            file,
            f'"{name}"',
            '"{}", "neg_category_ids": {}, "not_exhaustive_category_ids": {}'.format(name, *lists),
        )
    rows = [(stray_image, [50, 50, 20, 20], 0.9), (0, [0, 0, 20, 20], 0.8)]
    results = [
        {"image_id": image, "category_id": 1, "bbox": box, "score": score} for image, box, score in rows
    ]
    assert frcnn.json("score", put(tmp_path / "r.json", json.dumps(results)), "--data", file)["AP"] == ap
