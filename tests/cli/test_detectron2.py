"""`frcnn import` of detectron2's models, against detectron2's own predictions.

Those are recorded for seeded weights. FRCNN_DETECTRON2_PYTHON, a Python that has detectron2, adds the tests
of files that it writes itself.
"""

import collections
import json
import os
import pickle
import subprocess
from pathlib import Path

import detectron2_models as models
import numpy as np
import openvino
import pytest
import torch
from detections import open_onnx
from mask_files import decode
from PIL import Image
from safetensors.numpy import load_file

HERE = Path(__file__).parent
RECORDED = json.loads((HERE / "detectron2_results.json").read_text())


def write_model(name, folder):
    weights = models.seeded_weights(RECORDED[name]["layout"])
    state = collections.OrderedDict((key, torch.from_numpy(array)) for key, array in weights.items())
    torch.save({"model": state, "iteration": 1}, folder / "model_final.pth")
    return folder / "model_final.pth", "--config", models.write_config(name, folder)


@pytest.fixture(scope="module")
def imported(frcnn, made_once):
    def get(name):
        def make(folder):
            folder.mkdir()
            frcnn("import", *write_model(name, folder), "--out", folder / "model.safetensors")

        return made_once(f"detectron2_{name}", make) / "model.safetensors"

    return get


def predict(frcnn, model, images):
    return [row["detections"] for row in frcnn.json("predict", model, *images, "--min-score", 0)]


def assert_same(found, expected, class_names):
    """Boxes and keypoints to 0.05 px and scores to 1e-3. A mask may differ in one pixel, by rounding."""
    assert len(found) == len(expected) > 4
    errors = collections.defaultdict(list)
    for want in expected:
        of_class = [row for row in found if row["label"] == class_names[want["label"]]]
        got = min(of_class, key=lambda row: abs(np.subtract(row["box"], want["box"])).max())
        errors["box"].append(abs(np.subtract(got["box"], want["box"])).max())
        errors["score"].append(abs(got["score"] - want["score"]))
        if "keypoints" in want:
            misses = abs(np.subtract(got["keypoints"], want["keypoints"]))
            errors["keypoint"].extend(misses[:, :2].max(1))
            errors["keypoint score"].extend(misses[:, 2])
        if "mask" in want:
            errors["mask pixels"].append((decode(got["mask"]) != decode(want["mask"])).sum())
    largest = {name: float(max(values)) for name, values in errors.items()}
    print(largest)
    limits = {"box": 0.05, "score": 1e-3, "keypoint": 0.05, "keypoint score": 1e-3, "mask pixels": 1}
    assert all(error <= limits[name] for name, error in largest.items()), largest


def assert_predicts(frcnn, model, images, expected):
    names = frcnn.json("info", model)["classes"]
    for found, want in zip(predict(frcnn, model, images), expected, strict=True):
        assert_same(found, want, names)


@pytest.mark.parametrize("name", models.MODELS)
def test_predictions_equal_the_recorded_ones(frcnn, imported, tmp_path, name):
    expected = RECORDED[name]["results"]
    assert_predicts(frcnn, imported(name), models.write_images(tmp_path), expected)
    areas = [decode(row["mask"]).sum() for row in expected[1] if "mask" in row]
    assert not areas or np.median(areas) > 100


@pytest.mark.parametrize("name", [*models.MODELS, *models.ZOO])
def test_predictions_equal_detectron2s_on_its_own_files(frcnn, tmp_path, name):
    if not (python := os.environ.get("FRCNN_DETECTRON2_PYTHON")):
        pytest.skip("FRCNN_DETECTRON2_PYTHON is not set")
    subprocess.run([python, HERE / "detectron2_reference.py", tmp_path, name], check=True)
    folder = tmp_path / name
    frcnn("import", folder / "model_final.pth", "--out", folder / "model")
    expected = json.loads((folder / "results.json").read_text())
    assert_predicts(frcnn, folder / "model", sorted(folder.glob("*.png"))[: len(expected)], expected)


def pickle_import(folder):
    """The call that imports a.pkl as the model `faster`, to the file m."""
    return [
        "import",
        folder / "a.pkl",
        "--config",
        models.write_config("faster", folder),
        "--out",
        folder / "m",
    ]


@pytest.mark.parametrize("protocol", [2, 3, 4, 5])
def test_a_pickle_of_arrays_gives_the_same_model(frcnn, imported, tmp_path, protocol):
    arrays = collections.OrderedDict(models.seeded_weights(RECORDED["faster"]["layout"]))
    arrays["roi_heads.box_head.fc2.weight"] = np.asfortranarray(arrays["roi_heads.box_head.fc2.weight"])
    arrays["roi_heads.box_head.fc2.bias"] = arrays["roi_heads.box_head.fc2.bias"].astype(np.float64)
    arrays["proposal_generator.anchor_generator.cell_anchors.0"] = np.zeros((3, 4), np.float32)
    arrays["pixel_mean"] = np.zeros((0, 1), np.int64)
    (tmp_path / "a.pkl").write_bytes(pickle.dumps({"model": arrays, "__author__": "a zoo"}, protocol))
    frcnn(*pickle_import(tmp_path))
    np.testing.assert_equal(load_file(tmp_path / "m"), load_file(imported("faster")))


def test_nothing_in_a_pickle_is_run_and_a_damaged_one_is_refused(frcnn, tmp_path):
    class MakesAFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "made"),)

    arrays = models.seeded_weights(RECORDED["faster"]["layout"])
    whole = pickle.dumps({"model": arrays, "extra": MakesAFolder()})
    call = pickle_import(tmp_path)
    (tmp_path / "a.pkl").write_bytes(whole)
    frcnn(*call)
    assert not (tmp_path / "made").exists()
    (tmp_path / "a.pkl").write_bytes(whole[: len(whole) // 2])
    frcnn.refuses(*call, naming=["a.pkl", "truncated"])
    (tmp_path / "a.pkl").write_bytes(pickle.dumps({"blobs": {"conv1_w": arrays.popitem()[1]}}))
    frcnn.refuses(*call, naming=["a.pkl", "no state dict"])

    # Seeded damage to the description of small arrays never crashes the reader.
    small, random = pickle.dumps({"a": np.ones((2, 3), "f4"), "b": np.ones(2)}, 2), np.random.RandomState(0)
    for _ in range(60):
        damaged = bytearray(small)
        damaged[random.randint(2, len(small))] = random.randint(256)
        (tmp_path / "a.pkl").write_bytes(damaged)
        frcnn.refuses(*call, naming=["a.pkl"])


@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("MODEL.META_ARCHITECTURE", "RetinaNet"),
        ("MODEL.BACKBONE.NAME", "build_resnet_backbone"),
        ("MODEL.RESNETS.DEFORM_ON_PER_STAGE", [False, True, True, True]),
        ("MODEL.RESNETS.DEPTH", 200),
        ("MODEL.RESNETS.NUM_GROUPS", 64),
        ("MODEL.RESNETS.NORM", "LN"),
        ("MODEL.FPN.FUSE_TYPE", "avg"),
        ("MODEL.ANCHOR_GENERATOR.OFFSET", 0.5),
        ("MODEL.ANCHOR_GENERATOR.SIZES", [[32, 64, 128, 256, 512]]),
        ("MODEL.ANCHOR_GENERATOR.ASPECT_RATIOS", [[1], [1], [1], [1], [2]]),
        ("MODEL.PROPOSAL_GENERATOR.MIN_SIZE", 16),
        ("MODEL.RPN.PRE_NMS_TOPK_TEST", 6000),
        ("MODEL.ROI_HEADS.NAME", "PointRendROIHeads"),
        ("MODEL.ROI_BOX_HEAD.USE_SIGMOID_CE", True),
        ("MODEL.ROI_BOX_CASCADE_HEAD.BBOX_REG_WEIGHTS", [[10, 10, 5, 5]] * 3),
        ("MODEL.ROI_MASK_HEAD.POOLER_SAMPLING_RATIO", 2),
        ("MODEL.ROI_MASK_HEAD.NORM", "GN"),
        ("MODEL.MASK_ON", "perhaps"),
        ("INPUT.FORMAT", "L"),
        ("INPUT.MIN_SIZE_TEST", 0),
        ("TEST.AUG.ENABLED", True),
    ],
)
def test_a_setting_that_would_run_differently_is_refused_by_name(frcnn, imported, tmp_path, key, value):
    folder = imported("cascade").parent
    for part in reversed(key.split(".")):
        value = {part: value}
    (tmp_path / "other.yaml").write_text(json.dumps({"_BASE_": str(folder / "model.yaml"), **value}))
    call = [
        "import",
        folder / "model_final.pth",
        "--config",
        tmp_path / "other.yaml",
        "--out",
        tmp_path / "m",
    ]
    frcnn.refuses(*call, naming=[f"{key} is"])
    assert not (tmp_path / "m").exists()


def test_wrong_calls_name_the_remedy(frcnn, imported, shapes, tmp_path):
    weights, out = imported("mask").with_name("model_final.pth"), ["--out", tmp_path / "m"]
    frcnn.refuses("import", weights, *out, naming=["--config"])
    frcnn.refuses("import", weights, "--config", "r50_fpn", *out, naming=["detectron2", "config.yaml"])
    frcnn.refuses(
        "train", "tiny", f"model.weights={weights}", "--data", shapes, *out, naming=["frcnn import"]
    )
    other = ["--config", models.write_config("faster", tmp_path)]
    frcnn.refuses(
        "import", weights, *other, *out, naming=["backbone.bottom_up.stem.conv1.weight", "[8, 3, 7, 7]"]
    )
    frcnn.refuses(
        "import", weights, "test.classes=x", "--config", weights.with_name("model.yaml"), *out, naming=["'x'"]
    )
    (tmp_path / "endless.yaml").write_text("_BASE_: base.yaml\na: &a [*a, *a]\nMODEL: {PIXEL_MEAN: *a}")
    frcnn.refuses("import", weights, "--config", tmp_path / "endless.yaml", *out, naming=["MODEL.PIXEL_MEAN"])
    (tmp_path / "base.yaml").unlink()
    frcnn.refuses("import", weights, *other, *out, naming=["_BASE_", "base.yaml"])
    (tmp_path / "base.yaml").write_text("_BASE_: model.yaml")
    frcnn.refuses("import", weights, *other, *out, naming=["_BASE_"])


def test_the_config_beside_the_weights_class_names_and_overrides(frcnn, tmp_path):
    weights, _, config = write_model("mask", tmp_path)
    config.rename(tmp_path / "config.yaml")
    (tmp_path / "names.txt").write_text("cat\ndog\nfox\n")
    call = [
        "import",
        weights,
        "model.masks=false",
        "--classes",
        tmp_path / "names.txt",
        "--out",
        tmp_path / "m",
    ]
    frcnn(*call)
    found = predict(frcnn, tmp_path / "m", models.write_images(tmp_path))[0]
    expected = [
        {key: row[key] for key in ("box", "score", "label")} for row in RECORDED["mask"]["results"][0]
    ]
    assert_same(found, expected, ["cat", "dog", "fox"])
    assert "mask" not in found[0]
    (tmp_path / "names.txt").write_text("cat\ndog\n")
    frcnn.refuses(*call, naming=["2 names", "3 classes"])


@pytest.mark.parametrize("is_fixed", [False, True])
@pytest.mark.parametrize("name", ["keypoint", "cascade"])
def test_the_onnx_export_gives_detectron2s_results(frcnn, imported, tmp_path, name, is_fixed):
    for path, expected in zip(models.write_images(tmp_path), RECORDED[name]["results"], strict=True):
        image = np.asarray(Image.open(path))
        size = ["--size", "{}x{}".format(*image.shape)] if is_fixed else []
        frcnn("export", imported(name), *size, "--out", tmp_path / "m.onnx")
        session = open_onnx(tmp_path / "m.onnx")
        compiled = openvino.Core().compile_model(
            tmp_path / "m.onnx", "CPU", {"INFERENCE_PRECISION_HINT": "f32"}
        )
        feed = {"image": np.float32(image).transpose(2, 0, 1)[None] if is_fixed else image}
        fields = {"boxes": "box", "scores": "score", "labels": "label", "keypoints": "keypoints"}
        for values in (session.run(None, feed), compiled(feed).to_tuple()):
            outputs = {
                fields[output.name]: value[0] if is_fixed else value
                for output, value in zip(session.get_outputs(), values, strict=True)
                if output.name in fields
            }
            found = [dict(zip(outputs, row, strict=True)) for row in zip(*outputs.values(), strict=True)]
            assert_same(found, [{key: row[key] for key in outputs} for row in expected], range(3))


def test_an_import_fine_tunes_with_its_architecture_and_input(frcnn, imported, shapes, tmp_path):
    keys = [f"model.weights={imported('cascade')}", "train.steps=40", "train.log_every=10"]
    frcnn("train", "tiny", *keys, "--data", shapes, "--out", tmp_path / "run")
    saved = (tmp_path / "run/config.yaml").read_text()
    assert "stride_in_1x1: true" in saved and "resampling: antialiased" in saved and "masks: true" in saved
    rows = [json.loads(line) for line in (tmp_path / "run/metrics.jsonl").read_text().splitlines()]
    losses = [row["loss"] for row in rows if "lr" in row]
    assert losses[-1] < 0.8 * losses[0]


@pytest.mark.parametrize("size", [(17, 20), (160, 161), (320, 400), (999, 1100), (3000, 40), (6240, 4160)])
def test_antialiasing_gives_pillows_pixels(frcnn, imported, tmp_path, size):
    image = Image.fromarray(np.random.RandomState(0).randint(0, 256, (*size[::-1], 3), np.uint8))
    scale = min(160 / min(size), 250 / max(size))
    resized = [int(side * scale + 0.5) for side in size]
    image.save(tmp_path / "whole.bmp")
    image.resize(resized, Image.BILINEAR).save(tmp_path / "resized.png")
    whole, small = predict(frcnn, imported("faster"), [tmp_path / "whole.bmp", tmp_path / "resized.png"])
    assert [row["score"] for row in whole] == [row["score"] for row in small] != []
