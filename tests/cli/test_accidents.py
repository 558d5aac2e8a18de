"""Damaged checkpoints, lost terminals and logs, huge photos, and names that are not plain text."""

import json
import os
import resource
import shutil
import signal
import subprocess
import time

import pytest
from dataset_files import CAT, Picture, put, write_dataset
from PIL import Image
from safetensors import safe_open
from safetensors.torch import load_file, save_file

PICTURES = [Picture(f"{n}.png", [CAT]) for n in range(4)]
ENDLESS = ["train.steps=100000", "train.log_every=1", "train.validate_every=10"]


@pytest.fixture
def train(tmp_path):
    write_dataset("yolo", tmp_path / "data", train=PICTURES, val=[Picture("v.png", [CAT])])
    return [
        "train",
        "tiny",
        "--data",
        tmp_path / "data",
        "--out",
        tmp_path / "run",
        "--resume",
        "--device",
        "cpu",
    ]


@pytest.fixture
def start(frcnn, tmp_path):
    """Starts a run, and returns once it has logged the step `past`."""
    processes = []

    def run(arguments, past, **options):
        processes.append(subprocess.Popen([frcnn.path, *map(str, arguments)], **options))
        deadline = time.monotonic() + 300
        while logged_steps(tmp_path / "run") < past:
            assert processes[-1].poll() is None and time.monotonic() < deadline
            time.sleep(0.002)
        return processes[-1]

    yield run
    for process in processes:
        process.kill()
        process.wait()


def logged_steps(run):
    lines = (run / "metrics.jsonl").read_text().split("\n")[:-1] if (run / "metrics.jsonl").exists() else []
    return json.loads(lines[-1])["step"] if lines else 0


def metadata(run):
    with safe_open(run / "last.safetensors", "pt") as file:
        return file.metadata()


def test_a_damaged_checkpoint_is_refused_with_what_is_still_whole(frcnn, train, tmp_path):
    frcnn(*train, "train.steps=2")
    last, best = tmp_path / "run/last.safetensors", tmp_path / "run/best.safetensors"
    whole, good = last.read_bytes(), best.read_bytes()
    weights, state = len(whole) // 10, len(whole) - 5000
    for damaged, pointer in [
        (whole[:weights] + bytes(4096) + whole[weights + 4096 :], best),
        (whole[:state] + bytes([whole[state] ^ 1]) + whole[state + 1 :], last),
        (whole[:state], best),
    ]:
        put(last, damaged)
        frcnn.refuses(*train, "train.steps=2", naming=["last.safetensors: is", f"model.weights={pointer}"])
        assert best.read_bytes() == good and last.read_bytes() == damaged


def test_weights_that_another_program_has_changed_still_open(frcnn, trained_run, shapes, tmp_path):
    tensors, image = load_file(trained_run / "last.safetensors"), next(shapes.rglob("*.jpg"))
    save_file(tensors, tmp_path / "model", metadata(trained_run))
    assert "warning" not in frcnn("predict", tmp_path / "model", image).stderr
    tensors["backbone.body.conv1.weight"] *= 2
    save_file(tensors, tmp_path / "model", metadata(trained_run))
    assert "another program has changed" in frcnn("predict", tmp_path / "model", image).stderr


def test_a_best_model_that_is_gone_is_not_announced(frcnn, trained_run, tmp_path):
    run = shutil.copytree(trained_run, tmp_path / "run")
    earlier = {key: value for key, value in metadata(run).items() if "sha256" not in key} | {
        "train/best_at": "7"
    }
    save_file(load_file(run / "last.safetensors"), run / "last.safetensors", earlier)
    (run / "best.safetensors").unlink()
    done = frcnn("train", "--resume", "--out", run)
    assert "the model of step 7, is gone" in done.stderr and done.stdout.startswith(
        f"latest model: {run}/last"
    )
    assert frcnn.json("train", "--resume", "--out", run, "train.steps=601")["best"]["step"] == 601
    assert (run / "best.safetensors").exists()


@pytest.mark.parametrize("ranks", [[], ["--gpus", 2]], ids=["alone", "two ranks"])
def test_a_closed_terminal_saves_the_step(start, train, tmp_path, ranks):
    process = start([*train, *ENDLESS, *ranks], past=3)
    for _ in range(2):  # from the terminal, and from its shell
        process.send_signal(signal.SIGHUP)
        time.sleep(0.06)
    assert process.wait(60) == 128 + signal.SIGHUP
    assert int(metadata(tmp_path / "run")["train/step"]) == logged_steps(tmp_path / "run")


@pytest.mark.parametrize("ranks", [[], ["--gpus", 2]], ids=["alone", "two ranks"])
def test_a_deleted_validation_image_saves_the_step(start, train, tmp_path, ranks):
    write_dataset(
        "yolo", tmp_path / "data", train=PICTURES, val=[Picture("w.png", [CAT])]
    )  # the second rank's
    process = start([*train, *ENDLESS, *ranks], past=11, stderr=subprocess.PIPE, text=True)
    (tmp_path / "data/images/val/w.png").unlink()
    assert "w.png: no such file" in process.communicate(timeout=60)[1] and process.returncode == 2
    saved = metadata(tmp_path / "run")
    assert int(saved["train/step"]) == logged_steps(tmp_path / "run") == int(saved["train/validated_at"]) + 10


def test_under_nohup_and_without_a_log_training_finishes(start, train, tmp_path):
    reader, writer = os.pipe()
    os.close(reader)
    process = start(
        [*train, *ENDLESS, "train.steps=30"],
        past=1,
        stdout=writer,
        stderr=writer,
        preexec_fn=lambda: signal.signal(signal.SIGHUP, signal.SIG_IGN),
    )
    os.close(writer)
    process.send_signal(signal.SIGHUP)
    assert process.wait(120) == 0 and metadata(tmp_path / "run")["train/validated_at"] == "30"


def test_logs_at_the_limit_on_file_size_end_no_run(frcnn, start, train, tmp_path):
    limit = 64 << 20
    with (tmp_path / "log").open("ab") as log:
        log.truncate(limit)
        process = start(
            [*train, *ENDLESS, "train.steps=30"],
            past=1,
            stderr=log,
            preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit)),
        )
    os.truncate(next((tmp_path / "run").glob("events.*")), limit)
    assert process.wait(120) == 0 and metadata(tmp_path / "run")["train/validated_at"] == "30"


@pytest.mark.parametrize("loss_images", [64, 0])
def test_a_model_that_has_diverged_is_no_success(frcnn, shapes, tmp_path, loss_images):
    keys = ["train.lr=1e3", "train.steps=2", f"train.validation_loss_images={loss_images}"]
    assert (
        "train.lr"
        in frcnn(
            "train", "tiny", *keys, "--data", shapes, "--out", tmp_path, "--device", "cpu", status=1
        ).stderr
    )
    assert not (tmp_path / "best.safetensors").exists()


def test_eval_without_memory_says_so_in_a_line(frcnn, trained_run):
    def limit_memory():
        resource.setrlimit(resource.RLIMIT_DATA, (1 << 30, 1 << 30))

    large = ["input.short_side=4096", "input.max_side=8192", "--device", "cpu"]
    log = frcnn("eval", trained_run / "best.safetensors", *large, status=1, preexec_fn=limit_memory).stderr
    [line] = log.partition("error: ")[2].splitlines()
    assert "out of memory" in line and "input.short_side" in line


def test_a_huge_photo_keeps_its_boxes(frcnn, trained_run, shapes, tmp_path):
    photo = sorted(shapes.rglob("*.jpg"))[0]
    with Image.open(photo) as image:
        factor = 6400 // image.width + 1
        image.resize((image.width * factor, image.height * factor), Image.NEAREST).save(tmp_path / "huge.jpg")
    small, huge = frcnn.json("predict", trained_run / "best.safetensors", photo, tmp_path / "huge.jpg")
    best = small["detections"][0]
    scaled = pytest.approx([factor * corner for corner in best["box"]], abs=5 * factor)
    assert any(found["box"] == scaled and found["label"] == best["label"] for found in huge["detections"])


def test_odd_bytes_in_names_work_and_stay_text(frcnn, tmp_path):
    data, run = tmp_path / os.fsdecode(b"donn\xe9es \x9b"), tmp_path / "run\x1b[2J\u009b"
    name = "cat\x1b[2J\u009b"
    write_dataset("coco", data, [name], train=[Picture(f"{n}\x1b.png", [(name, *CAT[1:])]) for n in range(4)])
    for call in (
        ["check", data],
        [
            "train",
            "tiny",
            "train.steps=1",
            f"loss.class_weights.by_name={json.dumps({name: 2})}",
            "--data",
            data,
            "--out",
            run,
        ],
        ["train", run / "config.yaml", "train.steps=2", "--out", run, "--resume"],
        ["eval", run / "last.safetensors"],
        ["predict", run / "last.safetensors", data, "--min-score", 0.05],
        ["config", run / "config.yaml"],
    ):
        done = frcnn(*call)
        assert all(line.isprintable() for line in (done.stdout + done.stderr).split("\n")), call
    assert not {"\x1b", "\u009b"} & set((run / "report.html").read_text())
