"""Videos in and out of `frcnn predict`, against OpenCV's own build of FFmpeg."""

import csv
import subprocess

import cv2
import numpy as np
import pytest
from PIL import Image


@pytest.fixture(scope="module")
def model(trained_run):
    return trained_run / "best.safetensors"


@pytest.fixture
def film(shapes, tmp_path):
    def write(name, codec, frames, size=(160, 128)):
        stills = [cv2.resize(cv2.imread(str(file)), size) for file in sorted(shapes.rglob("*.jpg"))[:10]]
        writer = cv2.VideoWriter(str(tmp_path / name), cv2.VideoWriter_fourcc(*codec), 25, size)
        for index in range(frames):
            writer.write(np.roll(stills[index // 30], index % 30, axis=1))
        writer.release()
        return tmp_path / name

    return write


def frames_of(video):
    capture, frames = cv2.VideoCapture(str(video)), []
    while (result := capture.read())[0]:
        frames.append(result[1][:, :, ::-1])
    return frames


def test_a_video_gives_the_detections_of_its_frames_and_a_drawn_video(frcnn, model, film, tmp_path):
    video = film("clip.mp4", "mp4v", 300)
    frames = frames_of(video)
    (tmp_path / "stills").mkdir()
    for index, frame in enumerate(frames):
        Image.fromarray(frame).save(tmp_path / f"stills/{index:03}.png")
    rows = frcnn.json("predict", model, video, "--draw", tmp_path / "drawn")
    stills = frcnn.json("predict", model, tmp_path / "stills")
    assert [row["detections"] for row in rows] == [row["detections"] for row in stills]
    assert sum(len(row["detections"]) for row in rows) > 300
    assert [row["frame"] for row in rows] == list(range(300))
    assert [row["time"] for row in rows] == pytest.approx(np.arange(300) / 25)

    drawn = tmp_path / "drawn/clip.mp4"
    assert cv2.VideoCapture(str(drawn)).get(cv2.CAP_PROP_FPS) == pytest.approx(25)
    changed = (np.abs(np.array(frames_of(drawn), float) - frames).max(axis=3) > 60).mean()
    assert 0.01 < changed < 0.4


@pytest.mark.parametrize("every", [3, 4, 50])
def test_every_nth_frame_keeps_its_number_its_time_and_its_detections(
    frcnn, model, film, shapes, tmp_path, every
):
    video, still = film("clip.mp4", "mp4v", 10), min(shapes.rglob("*.jpg"))
    *frames, last = frcnn.json("predict", model, video, still)
    files = [
        "--draw",
        tmp_path / "drawn",
        "--counts",
        tmp_path / "counts.csv",
        "--csv",
        tmp_path / "found.csv",
    ]
    rows = frcnn.json("predict", model, video, still, "--every", every, *files)
    assert rows == [*frames[::every], last]

    drawn = tmp_path / "drawn/clip.mp4"
    assert len(frames_of(drawn)) == len(rows) - 1
    assert every > 10 or cv2.VideoCapture(str(drawn)).get(cv2.CAP_PROP_FPS) == pytest.approx(25 / every, 0.01)
    moments = [(str(row["frame"]), f"{row['time']:.3f}") for row in rows[:-1]] + [("", "")]
    for table in ("counts.csv", "found.csv"):
        cells = csv.DictReader((tmp_path / table).read_text().splitlines())
        assert list(dict.fromkeys((row["frame"], row["time"]) for row in cells)) == moments


def test_a_drawn_video_replaces_only_a_drawn_one(frcnn, model, film, tmp_path):
    video = film("clip.mp4", "mp4v", 3)
    for _ in range(2):
        frcnn("predict", model, video, "--draw", tmp_path / "drawn")
    frcnn.refuses("predict", model, video, "--draw", tmp_path, naming=["is an input"])
    frcnn.refuses(
        "predict", model, film("clip.avi", "MJPG", 3), "--draw", tmp_path, naming=["clip.mp4", "written over"]
    )


@pytest.mark.parametrize(("name", "codec"), [("a.avi", "MJPG"), ("a.mkv", "FFV1"), ("a.avi", "XVID")])
def test_a_truncated_video_gives_its_good_frames_and_an_error(frcnn, model, film, tmp_path, name, codec):
    video = film(name, codec, 60)
    whole = frcnn.json("predict", model, video)
    video.write_bytes(video.read_bytes()[: video.stat().st_size * 2 // 3])
    *good, last = frcnn.json("predict", model, video, "--draw", tmp_path / "drawn", status=2)
    assert 15 < len(good) < 60 == len(whole) and good == whole[: len(good)]
    assert "truncated" in last["error"] and last["detections"] == []
    assert len(frames_of(tmp_path / "drawn/a.mp4")) == len(good)


def test_videos_mix_with_images_and_become_labels(frcnn, model, film, shapes, tmp_path):
    (tmp_path / "empty.mp4").touch()
    sources = [
        film("a.avi", "MJPG", 4),
        tmp_path / "empty.mp4",
        min(shapes.rglob("*.jpg")),
        film("b.avi", "MJPG", 2),
    ]
    rows = frcnn.json("predict", model, *sources, "--labels", tmp_path / "set", status=2)
    assert [row.get("frame", "error" in row) for row in rows] == [0, 1, 2, 3, True, False, 0, 1]
    (split,) = frcnn.json("check", tmp_path / "set")["splits"].values()
    assert (split["images"], split["boxes"]) == (7, sum(len(row["detections"]) for row in rows))


def test_other_commands_load_no_decoder(frcnn):
    libraries = subprocess.check_output(["ldd", frcnn.path], text=True)
    assert "libtorch" in libraries and "libavcodec" not in libraries
