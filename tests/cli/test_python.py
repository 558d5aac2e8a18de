"""The Python package, as tools/test.sh has installed it from the wheel."""

import copy
import ctypes
import json
import os
import pickle
import pty
import re
import shutil
import signal
import subprocess
import sys
import time
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import frcnn as package
import numpy as np
import pytest
from PIL import Image


@pytest.fixture(scope="module")
def best(trained_run):
    return trained_run / "best.safetensors"


@pytest.fixture(scope="module")
def model(best):
    return package.Model(best, "cpu")


@pytest.fixture(scope="module")
def photos(shapes):
    return sorted(shapes.glob("images/*/*.jpg"))[:40]


@pytest.fixture(scope="module")
def arrays(photos):
    return [np.asarray(Image.open(photo)) for photo in photos]


def rows_of(found, classes):
    rows = zip(found.boxes.tolist(), found.scores.tolist(), found.labels, strict=True)
    return [{"box": box, "score": score, "label": classes[label]} for box, score, label in rows]


def python(code, *arguments, **options):
    command = [sys.executable, "-c", code, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=600, **options)


def test_every_kind_of_image_gives_the_boxes_of_the_program(frcnn, best, model, photos, arrays):
    expected = [row["detections"] for row in frcnn.json("predict", best, *photos, "--device", "cpu")]
    assert sum(map(len, expected)) > 40
    strided = [np.asfortranarray(array) for array in arrays]
    for images in (photos, tuple(map(str, photos)), arrays, strided, [Image.open(it) for it in photos]):
        assert [rows_of(found, model.classes) for found in model.predict(images)] == expected
    found = model.predict(arrays[0])
    assert rows_of(found, model.classes) == expected[0] and len(found) == len(expected[0])
    assert (found.masks, found.keypoints, found.corners) == (None, None, None)
    assert model.predict([]) == []


def test_overrides_and_the_threshold_are_those_of_the_program(frcnn, best, arrays, tmp_path):
    Image.fromarray(large := np.tile(arrays[0], (2, 3, 1))).save(tmp_path / "large.png")
    [row] = frcnn.json("predict", best, tmp_path / "large.png", "input.tile=160", "--min-score", 0.2)
    tiled = package.Model(best, "cpu", min_score=0.2, overrides={"input.tile": np.int64(160)})
    for same in (tiled, copy.deepcopy(tiled), pickle.loads(pickle.dumps(tiled))):
        assert rows_of(same.predict(large), same.classes) == row["detections"] != []
    nothing = package.Model(best, "cpu", min_score=1).predict(large)
    assert (nothing.boxes.shape, nothing.scores.shape) == ((0, 4), (0,)) and (nothing.draw() == large).all()


def test_a_pil_image_is_turned_upright_as_its_file_is(model, arrays, tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(np.rot90(arrays[0])).save(tmp_path / "turned.jpg", exif=exif)
    of_file, of_image = model.predict([tmp_path / "turned.jpg", Image.open(tmp_path / "turned.jpg")])
    assert len(of_file) > 0 and (of_file.boxes == of_image.boxes).all()


def test_a_contiguous_array_is_not_copied(model):
    image = np.zeros((1500, 2000, 3), np.uint8)

    def peak_of(array):
        tracemalloc.start()
        model.predict(array)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return peak

    assert peak_of(image) < image.nbytes / 100 < image.nbytes <= peak_of(image[::-1])


def test_the_drawing_is_the_programs_and_leaves_the_image_alone(frcnn, best, model, arrays, tmp_path):
    Image.fromarray(image := arrays[0].copy()).save(tmp_path / "a.png")
    subprocess.run(
        [sys.executable, "-m", "frcnn", "predict", best, "a.png", "--draw", "out"], cwd=tmp_path, check=True
    )
    for found in model.predict([image, tmp_path / "a.png"]):
        assert (found.draw() == np.asarray(Image.open(tmp_path / "out/a.png"))).all()
    assert (image == arrays[0]).all() and (found.draw() != image).any()
    found.labels[0] = 3
    with pytest.raises(package.InputError, match="a label is 3"):
        found.draw()
    found.boxes = found.boxes[:0]
    with pytest.raises(package.InputError, match="do not agree"):
        found.draw()


@pytest.mark.parametrize(
    ("image", "words"),
    [
        (np.zeros((8, 8, 3), np.float32), "float32"),
        (np.zeros((8, 8), np.uint8), "(8, 8)"),
        (np.zeros((3, 8, 9), np.uint8), "(3, 8, 9)"),
        (np.zeros((2, 8, 8, 3), np.uint8), "(2, 8, 8, 3)"),
        (np.zeros((0, 8, 3), np.uint8), "(0, 8, 3)"),
        (np.zeros((1, 3_000_000, 3), np.uint8), "3000000x1"),
        (Image.new("I;16", (8, 8)), "I;16"),
        (None, "NoneType"),
        ("absent.jpg", "absent.jpg: no such file"),
        ("a\0.jpg", "null character"),
    ],
    ids=lambda value: value if isinstance(value, str) and value.isprintable() else "",
)
def test_a_wrong_image_is_named_and_leaves_the_model_usable(model, arrays, image, words):
    for call in (image, [arrays[0], image, arrays[1]]):
        with pytest.raises(ValueError, match=re.escape(words)) as caught:
            model.predict(call)
        assert caught.type is package.InputError
    assert len(model.predict(arrays[0])) > 0


def test_errors_have_the_programs_message_and_are_not_printed(frcnn, best, model, shapes, capfd, tmp_path):
    calls = [
        (lambda: package.Model("absent.safetensors"), ["info", "absent.safetensors"]),
        (lambda: package.Model(best, overrides={"test.nms": 1}), ["predict", best, "a.jpg", "test.nms=1"]),
        (lambda: package.Model(best, "tpu"), ["eval", best, "--device", "tpu"]),
        (lambda: package.train("tyny", shapes), ["train", "tyny", "--data", shapes]),
        (lambda: package.check("--absent"), ["check", "--data=--absent"]),
        (lambda: model.evaluate(split="dev"), ["eval", best, "--split", "dev"]),
    ]
    for call, words in calls:
        with pytest.raises(package.InputError) as caught:
            call()
        assert str(caught.value) == frcnn(*words, status=2).stderr.partition("error: ")[2].rstrip()
    assert "error" not in capfd.readouterr().err
    with pytest.raises(package.RunError, match="not finite"):
        package.train("tiny", shapes, tmp_path / "run", {"train.lr": 1e9, "train.clip_norm": 0})


def test_the_commands_give_the_programs_json(frcnn, best, model, shapes, tmp_path):
    assert package.check(shapes) == frcnn.json("check", shapes)
    assert model.evaluate(shapes, "test") == frcnn.json("eval", best, "--split", "test")
    frcnn("export", best, "--size", "64x96", "--out", tmp_path / "theirs.onnx")
    assert (
        model.export(tmp_path / "ours.onnx", size=(64, 96)).read_bytes()
        == (tmp_path / "theirs.onnx").read_bytes()
    )

    replaced = package.Model(shutil.copy(best, tmp_path))
    shutil.copy(best.with_name("last.safetensors"), tmp_path / best.name)
    with pytest.raises(package.InputError, match="has changed"):
        replaced.evaluate()


def test_four_threads_share_a_model(model, arrays):
    alone = [rows_of(found, model.classes) for found in model.predict(arrays)]
    with ThreadPoolExecutor(4) as pool:
        assert (
            list(pool.map(lambda image: rows_of(model.predict(image), model.classes), arrays * 3))
            == alone * 3
        )


def test_a_forked_worker_predicts(model, best, photos):
    code = """
import frcnn, multiprocessing, sys
model = frcnn.Model(sys.argv[1], "cpu")
model.predict(sys.argv[2])
with multiprocessing.get_context("fork").Pool(2) as pool:
    print([found.boxes.tolist() for found in pool.map_async(model.predict, sys.argv[2:]).get(120)])
"""
    done = python(code, best, *photos[:3], env=os.environ | {"OMP_NUM_THREADS": "2"})
    assert np.allclose(
        sum(json.loads(done.stdout), []),
        np.concatenate([it.boxes for it in model.predict(photos[:3])]),
        atol=0.05,
    )


def test_a_result_keeps_its_file_when_the_folder_changes(model, photos, monkeypatch):
    monkeypatch.chdir(photos[0].parent)
    found = model.predict(photos[0].name)
    monkeypatch.chdir("..")
    assert np.array_equal(found.draw(), model.predict(photos[0]).draw())


def test_arguments_take_the_forms_that_python_has(best, shapes, arrays, tmp_path):
    model = package.Model(best, overrides={"test": {"classes": {"ring"}, "nms_across_classes": True}})
    assert {model.classes[label] for found in model.predict(arrays[:8]) for label in found.labels} == {"ring"}
    metrics = model.evaluate(overrides={"test": {"max_detections": 7}})
    assert metrics["max_detections"] == 7 and metrics["per_class"]["triangle"]["AP"] == 0
    [entry] = [entry for entry in os.scandir(shapes.parent) if entry.name == shapes.name]
    assert package.check(entry)["format"] == "coco"
    with pytest.raises(package.InputError, match="HEIGHTxWIDTH"):
        model.export(tmp_path / "a.onnx", size=128)


def test_calls_leave_nothing_allocated(model, arrays):
    class Heap(ctypes.Structure):
        _fields_ = (
            ("before", ctypes.c_size_t * 7),
            ("used", ctypes.c_size_t),
            ("after", ctypes.c_size_t * 2),
        )

    heap = ctypes.CDLL(None).mallinfo2
    heap.restype = Heap

    def used_after(calls):
        for _ in range(calls):
            model.predict(arrays[0])
        return heap().used

    settled = used_after(50)
    assert used_after(500) - settled < 500 * 32  # the smallest block that each call could leak


@pytest.mark.parametrize("order", ["cv2, torch, onnxruntime, frcnn", "frcnn"])
def test_other_libraries_work_before_and_after(frcnn, best, photos, order):
    code = f"""
import json, signal, sys, {order}
model = frcnn.Model(sys.argv[1], "cpu")
model.predict(sys.argv[2]).draw()
import cv2, onnxruntime, torch
weight = torch.ones(3, requires_grad=True)
(weight * 2).sum().backward()
assert weight.grad.tolist() == [2, 2, 2] and signal.getsignal(signal.SIGINT) is signal.default_int_handler
with torch.autocast("cpu"):
    print(json.dumps(model.predict(cv2.imread(sys.argv[2])[:, :, ::-1]).boxes.tolist()))
"""
    done = python(code, best, photos[0])
    assert (done.returncode, done.stderr) == (0, "")
    [row] = frcnn.json("predict", best, photos[0], "--device", "cpu")
    assert json.loads(done.stdout) == [found["box"] for found in row["detections"]]


def test_another_torch_is_refused_before_anything_is_loaded(best, tmp_path):
    (tmp_path / "torch").mkdir()
    (tmp_path / "torch/__init__.py").touch()
    (tmp_path / "torch/version.py").write_text("__version__ = '2.4.1+cpu'")
    for code in ("import frcnn, sys; frcnn.Model(sys.argv[1])", "from frcnn.__main__ import main; main()"):
        done = python(code, best, cwd=tmp_path)
        assert done.returncode == 1 and re.search(
            r"built for torch 2\.\d+.* has torch 2.4.1\+cpu", done.stderr
        )


def test_ranks_train_from_python(shapes, tmp_path, capsys):
    run = package.train("tiny", [shapes], tmp_path / "run", {"train.steps": 2}, device="cpu", gpus=2)
    assert (run.steps, run.best) == (2, tmp_path / "run/best.safetensors")
    assert "2 ranks share each step" in capsys.readouterr().err


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL], ids=["ctrl-c", "killed"])
def test_a_run_is_saved_when_python_is_stopped(frcnn, shapes, tmp_path, ending):
    code = "import frcnn, sys; frcnn.train('tiny', *sys.argv[1:], {'train.steps': 100000}, device='cpu')"
    screen, terminal = pty.openpty()
    process = subprocess.Popen(
        [sys.executable, "-c", code, shapes, tmp_path], stderr=terminal, start_new_session=True
    )
    shown = b""
    os.close(terminal)
    while b" img/s" not in shown:
        shown += os.read(screen, 4096)
    assert b"\r\x1b[K[" in shown
    program = Path("/proc", Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text().strip())
    os.killpg(process.pid, ending)
    assert process.wait(120) == -ending
    while ending == signal.SIGKILL and not (tmp_path / "last.safetensors").exists():
        assert program.exists()
        time.sleep(0.05)
    done = frcnn.json("info", tmp_path / "last.safetensors")["step"]
    assert done > 0
    if ending == signal.SIGINT:
        assert package.train(out=tmp_path, overrides={"train.steps": done + 1}, resume=True).steps == done + 1
