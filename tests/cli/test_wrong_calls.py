"""Calls that new users make: each works, or is answered with the right one."""

import html
import pickle
import re
import shutil

import numpy as np
import onnx
import pytest
from dataset_files import put
from random_weights import detector_shapes, random_tensors
from safetensors.torch import load_file, save_file


@pytest.mark.parametrize(
    ("call", "answer"),
    [
        ("train tiny --epochs 30", "write train.epochs=30"),
        ("train tiny --batch-size=4", "write train.batch_size=4"),
        ("train tiny imgsz=640", "write input.short_side=640 input.max_side=640"),
        ("train data=birds.yaml", "write --data birds.yaml"),
        ("train tiny --resum", "did you mean --resume"),
        ("predict model photo --darw out", "did you mean --draw"),
        ("predict model photo -draw out", "did you mean --draw"),
        ("predict model photo --min_scroe=0.3", "did you mean --min-score"),
        ("predict model photo --save-crops out", "did you mean --crops"),
        ("eval model --save out", "did you mean --save-results"),
        ("predict model photo --show", "no option --show; see"),
        ("predict model photo --half", "no option --half; see"),
        ("predict model photo --output out", "no option --output; see"),
        ("predict model photo --conf 0.3", "write --min-score 0.3"),
        ("train --data birds", "frcnn train small --data DATA"),
    ],
)
def test_the_settings_of_other_trainers(frcnn, call, answer):
    frcnn.refuses(*call.split(), naming=[answer])


def test_an_empty_config_name_is_not_the_default_config(frcnn, tmp_path):
    weights = put(tmp_path / "weights.pth", b"weights")
    frcnn.refuses(
        "import", weights, "--config", "", "--out", tmp_path / "out", naming=["--config is required"]
    )
    frcnn.refuses("bench", "targets", "", naming=["config is empty"])


def test_files_in_the_wrong_place(frcnn, trained_run, shapes, tmp_path):
    last = trained_run / "last.safetensors"
    frcnn.refuses(
        "train", last, naming=[f"model.weights={last}", f"frcnn train --resume --out {trained_run}"]
    )
    arrays = {"proposal_generator.rpn_head.objectness_logits.weight": np.zeros((3, 8, 1, 1), np.float32)}
    weights = put(tmp_path / "model_final.pkl", pickle.dumps({"model": arrays, "__author__": "a zoo"}, 2))
    frcnn.refuses("predict", weights, shapes, naming=["detectron2", "frcnn import"])
    frcnn.refuses("import", weights, "--config", "tiny", "--out", tmp_path / "out", naming=["detectron2"])
    frcnn.refuses(
        "train", "tiny", "--data", shapes, f"model.weights={weights}", naming=["detectron2"], cwd=tmp_path
    )
    for name in ("lines/birds.ndjson", "birds.json"):
        frcnn.refuses(
            "check",
            put(tmp_path / name, '{"type": "dataset"}\n{"type": "image"}\n'),
            naming=["NDJSON", "YOLO"],
        )
    frcnn.refuses("check", tmp_path / "lines", naming=["NDJSON"])


def test_an_onnx_file_is_no_model(frcnn, trained_run, shapes, tmp_path):
    frcnn("export", trained_run / "best.safetensors", "--out", tmp_path / "model.onnx")
    for command, *rest in (["predict", shapes], ["eval", "--data", shapes], ["info"]):
        frcnn.refuses(command, tmp_path / "model.onnx", *rest, naming=["is an ONNX file", ".safetensors"])


def test_help_takes_a_command(frcnn):
    assert frcnn("help", "train").stdout == frcnn("train", "--help").stdout


def test_export_needs_no_format(frcnn, trained_run, tmp_path):
    model = shutil.copy(trained_run / "best.safetensors", tmp_path / "model.safetensors")
    frcnn("export", model)
    assert onnx.load(tmp_path / "model.onnx").producer_name == "frcnn"
    frcnn("export", model, "--out", tmp_path / "copy.safetensors")
    assert load_file(tmp_path / "copy.safetensors").keys() == load_file(model).keys()


def test_resume_needs_no_config(frcnn, shapes, tmp_path):
    frcnn.refuses("train", "--resume", "--out", tmp_path, naming=["no run", "config"])
    frcnn("train", "tiny", "train.steps=1", "train.seed=5", "--data", shapes, "--out", tmp_path)
    assert frcnn.json("train", "--resume", "--out", tmp_path, "train.steps=2")["steps"] == 2
    assert "  seed: 5\n" in (tmp_path / "config.yaml").read_text()


def test_check_measures_at_the_size_of_a_config(frcnn, shapes):
    assert "short side 800, long side up to 1333 (assumed; --config" in frcnn("check", shapes).stdout
    report = frcnn.json("check", shapes, "--config", "tiny")
    keys = ["input.short_side=128", "input.max_side=192", "model.anchors.sizes=16,32,64,128,256"]
    assert report == frcnn.json("check", shapes, *keys)
    assert report["input_size"] == {"short_side": 128, "max_side": 192}


def test_a_min_score_under_the_models_floor_is_warned_of(frcnn, trained_run, shapes):
    call = ["predict", trained_run / "best.safetensors", next(shapes.rglob("*.jpg")), "--min-score"]
    assert "test.min_score=0.01" in frcnn(*call, 0.01).stderr
    assert "warning" not in frcnn(*call, 0.05).stderr


def test_the_report_reconciles_its_errors_with_its_table(frcnn, trained_run, tmp_path):
    poor = ["input.short_side=40", "--report", tmp_path / "report.html"]
    result = frcnn.json("eval", trained_run / "best.safetensors", *poor)
    page = html.unescape(re.sub("<.*?>", "", (tmp_path / "report.html").read_text()))
    unfound, false = (
        sum(cell["count"] for cell in result["confusion"] if cell[side] is None)
        for side in ("predicted", "truth")
    )
    errors = result["errors"]
    assert unfound + false > errors["missed"] + errors["background"]
    assert (
        f"has {unfound} objects: the {errors['missed']} missed, and {unfound - errors['missed']} with" in page
    )
    assert (
        f"has {false} detections: {errors['background']} on background, {errors['poor_location']} poorly"
        in page
    )


@pytest.mark.parametrize(
    ("encoding", "keys"), [("utf-16", []), ("utf-16-be", []), ("cp1251", ["data.encoding=cp1251"])]
)
def test_import_reads_class_names_in_any_encoding(frcnn, tmp_path, encoding, keys):
    save_file(random_tensors(detector_shapes(frcnn, "tiny")), tmp_path / "weights")
    names = put(tmp_path / "names.txt", "cat\r\ndog\r\nёж\r\n".encode(encoding))
    frcnn(
        "import",
        tmp_path / "weights",
        *keys,
        "--config",
        "tiny",
        "--classes",
        names,
        "--out",
        tmp_path / "model",
    )
    assert '[\\"cat\\",\\"dog\\",\\"ёж\\"]'.encode() in (tmp_path / "model").read_bytes()
