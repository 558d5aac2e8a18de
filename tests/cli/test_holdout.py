"""Validation images that are trained on, themselves or as tiles and copies of one photo."""

import json
import re

import pytest
from dataset_files import CAT, Checked, Picture, edit, put, write_dataset
from safetensors import safe_open
from safetensors.torch import load_file, save_file

CORNERS = [(x, y) for x in (0, 80) for y in (0, 60)]
COPIES = [f"photo{n}_jpg.rf.{7 * n + copy:032x}" for n in range(13) for copy in range(3)]
TILES = [f"photo{n}_{n}_{x}_{y}_{x + 100}_{y + 80}" for n in range(10) for x, y in CORNERS]
NAMES = {
    "roboflow": COPIES,
    "sahi": TILES,
    "dota": [f"photo{n}__0.5__{x}___{y}" for n in range(10) for x, y in CORNERS],
    "script": [f"photo{n}{mark}" for n in range(10) for mark in ("", "_aug1", "_flipped", "_rot_90_aug2")],
}
CPU = ["--device", "cpu"]


def write(folder, stems):
    write_dataset("yolo", folder, train=[Picture(f"{stem}.png", [CAT]) for stem in stems])
    return folder


def held_out(frcnn, run, stems):
    results = run.parent / "results.json"
    frcnn("eval", run / "last.safetensors", "test.min_score=0", "--save-results", results, *CPU)
    names = sorted(f"{stem}.png" for stem in stems)
    return sorted({names[row["image_id"] - 1][:-4] for row in json.loads(results.read_text())})


def photos(stems):
    return {re.match(r"photo\d+", stem)[0] for stem in stems}


@pytest.mark.parametrize("stems", NAMES.values(), ids=NAMES)
def test_a_photo_stays_on_one_side(frcnn, tmp_path, stems):
    frcnn(
        "train",
        "tiny",
        "train.steps=1",
        "--data",
        write(tmp_path / "data", stems),
        "--out",
        tmp_path / "run",
        *CPU,
    )
    held = held_out(frcnn, tmp_path / "run", stems)
    assert len(held) in (3, 4) and photos(held).isdisjoint(photos(set(stems) - set(held)))


@pytest.mark.parametrize("seed", range(4))
def test_names_for_a_class_are_not_tiles_of_one_photo(frcnn, tmp_path, seed):
    classes = ["road_patch", "black_rot", "wall_tile", "cheese_slice"]
    pictures = [Picture(f"{name}_{n:03}.png", [(name, *CAT[1:])]) for name in classes for n in range(10)]
    write_dataset("yolo", tmp_path, classes, train=pictures)
    assert "4 of the 40" in frcnn("check", tmp_path, f"data.holdout_seed={seed}").stderr


def test_too_few_photos_get_a_warning(frcnn, tmp_path):
    log = frcnn("check", write(tmp_path, [f"photo_tile_{n}" for n in range(10)])).stderr
    assert "warning: every validation image is named like a tile" in log


def test_a_released_run_keeps_its_hold_out(frcnn, tmp_path):
    data, run = write(tmp_path / "data", TILES), tmp_path / "run"
    frcnn("train", "tiny", "train.steps=1", "data.holdout_by=name", "--data", data, "--out", run, *CPU)
    # Now it is a run of a release that had neither the key nor digests.
    with safe_open(run / "last.safetensors", "pt") as file:
        metadata = {
            key: re.sub(r"  holdout_by: \w+\n", "", value)
            for key, value in file.metadata().items()
            if "sha256" not in key
        }
    save_file(load_file(run / "last.safetensors"), run / "last.safetensors", metadata)
    put(run / "config.yaml", metadata["config"])
    put(tmp_path / "mine.yaml", metadata["config"].replace("holdout_of", "# "))

    expected = [
        "photo4_4_0_60_100_140",
        "photo5_5_80_0_180_80",
        "photo7_7_80_60_180_140",
        "photo9_9_0_60_100_140",
    ]  # as format 1 chose them
    assert held_out(frcnn, run, TILES) == expected
    assert frcnn.json("score", tmp_path / "results.json", "--data", data, "--split", "val")["images"] == 4
    for config in ([], ["tiny"], [run / "config.yaml"], [tmp_path / "mine.yaml"]):
        frcnn("train", *config, "train.steps=1", "--data", data, "--out", run, "--resume", *CPU)
    edit(data / f"labels/train/{TILES[0]}.txt", "0.25", "0.3")
    frcnn.refuses(
        "train", "--out", run, "--resume", naming=["misread", f"model.weights={run}/last.safetensors"]
    )


def test_a_validation_split_that_is_trained_on_is_warned_of(frcnn, tmp_path):
    data = write(tmp_path / "data", [f"p{n}" for n in range(8)])
    edit(data / "data.yaml", "names", "val: images/train\nnames")
    log = frcnn("train", "tiny", "train.steps=1", "--data", data, "--out", tmp_path / "run", *CPU).stderr
    assert "every validation image is trained on" in log
    assert (
        "every validation image is trained on"
        in frcnn("eval", tmp_path / "run/last.safetensors", *CPU).stderr
    )


def test_copies_across_given_splits_are_listed_but_equal_numbers_are_not(frcnn, tmp_path):
    train = [Picture(f"{stem}.png", [CAT]) for stem in (COPIES[0], "1")]
    val = [Picture(f"{stem}.png", [CAT], (90, 80)) for stem in (COPIES[1], "1")]
    write_dataset("yolo", tmp_path, train=train, val=val)
    assert "1 of the 2 validation images" in Checked(frcnn, tmp_path).said("related_across_splits")
    put(tmp_path / "images/val/1.png", (tmp_path / "images/train/1.png").read_bytes())
    assert "1 of the 2 validation images" in Checked(frcnn, tmp_path).said("trained_on")
