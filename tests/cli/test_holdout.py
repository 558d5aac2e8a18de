"""Validation images that are trained on, themselves or as tiles and copies of one photo."""

import json
import random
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


def wandering(stems, step):
    """Pictures of a box that moves by up to `step` pixels from each to the next."""
    chance, x, pictures = random.Random(0), 0, []
    for stem in stems:
        x = (x + chance.uniform(step / 2, step)) % 70
        pictures.append(Picture(f"{stem}.png", [("cat", x, *CAT[2:])]))
    return pictures


def hold_out(frcnn, folder, pictures, *keys):
    """The places in `pictures` of those that training holds out, and its log."""
    write_dataset("coco", folder / "data", train=pictures)
    log = frcnn(
        "train", "tiny", "train.steps=1", *keys, "--data", folder / "data", "--out", folder / "run", *CPU
    ).stderr
    frcnn(
        "eval",
        folder / "run/last.safetensors",
        "test.min_score=0",
        "--save-results",
        folder / "results.json",
        *CPU,
    )
    held = sorted({row["image_id"] for row in json.loads((folder / "results.json").read_text())})
    score = ["score", folder / "results.json", *keys, "--data", folder / "data", "--split", "val"]
    assert frcnn.json(*score)["images"] == len(held)
    return held, log


@pytest.mark.parametrize(
    "name",
    [
        "yard{video}_{frame:06}",
        "clip {video}_mp4-{frame}_jpg.rf.{video}{frame}ab",
        "task{video}/frame_{frame:06}",
        "MOT17-0{video}/img1/{frame:06}",
        "gate{video}-{frame:04}",
        "clip{video}_frame{frame:04}_left",
    ],
)
def test_a_video_stays_on_one_side(frcnn, tmp_path, name):
    stems = [name.format(video=video, frame=30 * frame) for video in range(8) for frame in range(5)]
    held, log = hold_out(frcnn, tmp_path, wandering(stems, 30))
    assert held == list(range(held[0] // 5 * 5, held[0] + 5)) and "may flatter" not in log
    assert "holdout_by: scene" in (tmp_path / "run/config.yaml").read_text()


def test_a_burst_of_photos_stays_on_one_side(frcnn, tmp_path):
    pictures = [Picture(f"IMG_{n:04}.png", [("cat", n // 3 % 2 * 50 + n % 3, *CAT[2:])]) for n in range(30)]
    held, _ = hold_out(frcnn, tmp_path, pictures)
    assert held == list(range(held[0] // 3 * 3, held[0] + 3))


def test_of_a_single_video_one_stretch_is_held_out(frcnn, tmp_path):
    held, log = hold_out(frcnn, tmp_path, wandering([f"yard_{frame:06}" for frame in range(40)], 1))
    assert held == list(range(held[0], held[0] + 4)) and "too few videos" in log


def test_numbered_photos_go_by_themselves(frcnn, tmp_path):
    pictures = wandering([f"{camera}_{n:04}" for camera in ("IMG", "DSC") for n in range(20)], 30)
    assert (
        hold_out(frcnn, tmp_path / "a", pictures)[0]
        == hold_out(frcnn, tmp_path / "b", pictures, "data.holdout_by=name")[0]
    )


def test_a_video_that_is_named_after_its_frames_stays_on_one_side(frcnn, tmp_path):
    stems = [f"frame{frame:04}_clip{video}" for frame in range(5) for video in range(8)]
    held, _ = hold_out(frcnn, tmp_path, wandering(stems, 30))
    assert len(held) == 5 and len({index % 8 for index in held}) == 1


def test_a_kind_of_scene_is_no_video(frcnn, tmp_path):
    stems = [f"{kind}_{n:02}" for kind in ("day", "fog", "night", "rain") for n in range(10)]
    assert len(hold_out(frcnn, tmp_path, wandering(stems, 30))[0]) == 4


def test_a_run_that_records_source_keeps_its_hold_out(frcnn, tmp_path):
    pictures = wandering([f"yard{video}_{frame:06}" for video in range(8) for frame in range(5)], 1)
    held, _ = hold_out(frcnn, tmp_path, pictures, "data.holdout_by=source")
    assert held == [0, 1, 26, 35]
    assert frcnn.json("train", "train.steps=2", "--out", tmp_path / "run", "--resume", *CPU)["steps"] == 2


def test_files_of_the_validation_split_are_left_out_of_training(frcnn, tmp_path):
    pictures = wandering("abcde", 30)
    write_dataset("coco", tmp_path / "data", train=pictures, val=pictures[:2])
    call = ["train", "tiny", "train.steps=1", "--data", tmp_path / "data", *CPU, "--out"]
    log = frcnn(*call, tmp_path / "run").stderr
    assert "2 images are not trained on" in log and "flatters" not in log
    log = frcnn(*call, tmp_path / "earlier", "data.holdout_by=source").stderr
    assert "not trained on" not in log and "flatters" in log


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
    score = ["score", tmp_path / "results.json", "--data", data, "--split", "val"]
    frcnn.refuses(*score, naming=["results.json"])
    assert frcnn.json(*score, "data.holdout_by=name")["images"] == 4
    for config in ([], ["tiny"], [run / "config.yaml"], [tmp_path / "mine.yaml"]):
        frcnn("train", *config, "train.steps=1", "--data", data, "--out", run, "--resume", *CPU)
    edit(data / f"labels/train/{TILES[0]}.txt", "0.25", "0.3")
    frcnn.refuses(
        "train",
        "--out",
        run,
        "--resume",
        naming=["as this version reads it", f"model.weights={run}/last.safetensors"],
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
