"""No output of any command lands on an input, an annotation file, a run's file or another output."""

import re
import shutil

import cv2
import pytest
from dataset_files import CAT, Picture, put, put_image, write_dataset
from random_weights import detector_shapes, random_tensors
from safetensors.torch import save_file

MODEL = "run/best.safetensors"
# The call up to each flag that names an output, and for a folder the first file that it gets.
OUTPUTS = {
    ("train", "--profile"): (["tiny", "train.steps=1", "--data", "data", "--out", "new"], None),
    ("eval", "--save-results"): ([MODEL, "--data", "data"], None),
    ("eval", "--report"): ([MODEL, "--data", "data"], None),
    ("score", "--report"): (["results.json", "--data", "data"], None),
    ("predict", "--csv"): ([MODEL, "photo.png"], None),
    ("predict", "--counts"): ([MODEL, "photo.png"], None),
    ("export", "--out"): ([MODEL], None),
    ("import", "--out"): (["weights.safetensors", "--config", "mine.yaml", "--classes", "kinds"], None),
    ("predict", "--draw"): ([MODEL, "photo.png"], "photo.png"),
    ("predict", "--labels"): ([MODEL, "photo.png", "--format", "cvat"], "annotations.xml"),
    ("check", "--draw"): (["data"], "train_01_a.jpg"),
    ("check", "--to-coco"): (["data"], "train.json"),
}
TESTED_APART = [("train", "--out"), ("predict", "--crops")]
OTHER_FLAGS = """help json data device gpus resume split max-detections min-score format size batch fp16
    config classes images seed reference kernels jsonl keep-tree every iou rotated"""
PRECIOUS = [
    *[
        "run/last.safetensors",
        MODEL,
        "run/config.yaml",
        "run/metrics.jsonl",
        "weights.safetensors",
        "mine.yaml",
    ],
    *["data/annotations/instances_train.json", "data/images/val/b.png", "voc/Annotations/train/a.xml"],
    *[
        "yolo/labels/train/a.txt",
        "yolo/labels/train/empty.txt",
        "yolo/data.yaml",
        "cvat/train.xml",
        "labelme.json",
        "kitti/0001.txt",
        "by_hand.csv",
    ],
]


@pytest.fixture(scope="module")
def original(frcnn, tmp_path_factory):
    folder = tmp_path_factory.mktemp("outputs")
    train = [Picture("a.png", [CAT]), Picture("empty.png")]
    for kind, name in {"coco": "data", "voc": "voc", "yolo": "yolo", "cvat": "cvat"}.items():
        write_dataset(kind, folder / name, train=train, val=[Picture("b.png", [CAT])])
    put(folder / "labelme.json", '{"shapes": []}')
    put(folder / "kitti/0001.txt", "Car 0 0 0 10 20 40 60")
    put(folder / "by_hand.csv", "image,seen\nphoto.png,3\n")
    put(folder / "results.json", "[]")
    put(folder / "mine.yaml", "base: tiny")
    put(folder / "kinds", "a\nb\nc")
    put_image(folder / "photo.png")
    save_file(random_tensors(detector_shapes(frcnn, "tiny")), folder / "weights.safetensors")
    frcnn("train", "tiny", "train.steps=1", "--data", "data", "--out", "run", cwd=folder)
    return folder


@pytest.fixture
def work(original, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(original, tmp_path / "work"))
    return tmp_path / "work"


def contents(folder):
    return {file: file.read_bytes() for file in folder.rglob("*") if file.is_file()}


def test_every_flag_is_accounted_for(frcnn):
    for command in re.findall(r"^  (\w+) ", frcnn("help").stdout, re.MULTILINE):
        for flag in re.findall(r"^\s+(?:-h,\s*)?(--[\w-]+)", frcnn("help", command).stdout, re.MULTILINE):
            assert (command, flag) in [*OUTPUTS, *TESTED_APART] or flag[2:] in OTHER_FLAGS.split()


@pytest.mark.parametrize(("command", "flag"), OUTPUTS)
def test_nothing_precious_is_written_over(frcnn, work, command, flag):
    call, first_file = OUTPUTS[command, flag]
    before = contents(work)
    inputs = [word for word in call if (work / word).is_file()]
    for number, victim in enumerate(dict.fromkeys(PRECIOUS + inputs)):
        link = work.parent / f"links{number}" / (first_file or "link")
        link.parent.mkdir()
        link.symlink_to(work / victim)
        by_link = first_file or number % 3 == 0
        frcnn.refuses(
            command, *call, flag, link.parent if first_file else link if by_link else victim, naming=[flag]
        )
    assert contents(work) == before


@pytest.mark.parametrize(("command", "flag"), [key for key in OUTPUTS if key[1] != "--labels"])
def test_a_command_replaces_its_own_output(frcnn, work, command, flag):
    call, first_file = OUTPUTS[command, flag]
    for _ in range(2):
        shutil.rmtree("new", ignore_errors=True)
        frcnn(command, *call, flag, "made/here")
    assert (work / "made/here" / (first_file or "")).is_file()


def test_an_output_of_its_own_kind_is_spared_while_it_is_an_input(frcnn, work):
    frcnn("check", "data", "--to-coco", "coco", "--draw", "drawn")
    frcnn("export", MODEL, "--out", "model.safetensors")
    (work / "twin.safetensors").hardlink_to("model.safetensors")
    frcnn.refuses("check", "coco", "--to-coco", "coco", naming=["is an input"])
    frcnn.refuses("predict", MODEL, "drawn", "--draw", "drawn", naming=["is an input"])
    frcnn.refuses("export", "model.safetensors", "--out", "twin.safetensors", naming=["is an input"])


def test_outputs_cannot_meet(frcnn, work):
    (work / "link").symlink_to("both")
    for report in ("both", "./x/../both", "link", "both/report.html"):
        frcnn.refuses("eval", MODEL, "--save-results", "both", "--report", report, naming=["--save-results"])
    frcnn.refuses("check", "data", "--to-coco", "out", "--draw", "out/val.json", naming=["writes there too"])
    for profile, out in [
        ("new/last.safetensors", ["--out", "new"]),
        ("new", ["--out", "new"]),
        ("runs/tiny/config.yaml", []),
    ]:
        frcnn.refuses(
            "train", "tiny", "--data", "data", *out, "--profile", profile, naming=["--profile", "run"]
        )
    assert not any((work / name).exists() for name in ("both", "out", "new", "runs"))


def test_a_run_folder_takes_nothing_that_is_there(frcnn, work):
    put(work / "project/config.yaml", "base: tiny")
    before = contents(work)
    for out in ("run", "project", "mine.yaml"):
        frcnn.refuses("train", "project/config.yaml", "--data", "data", "--out", out, naming=[out])
    frcnn.refuses("synth", "data", naming=["data"])
    assert contents(work) == before


def test_every_format_of_export_replaces_the_others_and_a_scrap(frcnn, work):
    config = ["torchvision_r50_fpn", "model.backbone=resnet18"]
    save_file(random_tensors(detector_shapes(frcnn, *config)), "full")
    frcnn("import", "full", "--config", *config, "--out", put(work / "model", "scrap"))
    for kind in ("torchvision", "onnx", "safetensors", "torchvision"):
        frcnn("export", "model", "--format", kind, "--out", "exported")


def test_a_drawing_replaces_no_picture_without_the_mark_however_alike(frcnn, work):
    put_image(work / "shot.jpg")
    copies = {"shot.jpg": "shot.jpg", "photo.png": "photo.png", "train_01_a.jpg": "data/images/train/a.png"}
    (work / "mine").mkdir()
    for name, source in copies.items():
        cv2.imwrite(f"mine/{name}", cv2.imread(source), [cv2.IMWRITE_JPEG_QUALITY, 92])
    before = contents(work)
    for call in (["predict", MODEL, "shot.jpg"], ["predict", MODEL, "photo.png"], ["check", "data"]):
        frcnn.refuses(*call, "--draw", "mine", naming=["an image", "written over"])
    assert contents(work) == before


def test_a_folder_that_cannot_be_made_is_refused_with_the_cause(frcnn, work):
    assert "No such file" not in frcnn("export", MODEL, "--out", "/sys/new/model.onnx", status=2).stderr
    frcnn.refuses("export", MODEL, "--out", "photo.png/deeper/model.onnx", naming=["Not a directory"])
