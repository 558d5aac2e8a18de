"""The ONNX export in other runtimes than ONNX Runtime, and in int8."""

import subprocess
import sys

import cv2
import numpy as np
import onnx
import openvino
import pytest
from detections import assert_same, open_onnx, run_onnx, run_predict, without_padding
from PIL import Image
from random_weights import import_random, random_image

OUTPUTS = ["boxes", "scores", "labels", "count"]


@pytest.fixture(scope="module")
def model(trained_run):
    return trained_run / "best.safetensors"


@pytest.fixture(scope="module")
def cascade(frcnn, tmp_path_factory):
    keys = ["input.short_side=96", "input.max_side=160", "test.proposals.count=50", "test.max_detections=10"]
    keys += ["model.pooling.margin=0.2"]
    return import_random(frcnn, tmp_path_factory.mktemp("cascade"), "small", *keys)


@pytest.fixture(scope="module")
def pictures(shapes):
    return [np.asarray(Image.open(path).resize((200, 150))) for path in sorted(shapes.rglob("*.jpg"))[:6]]


def in_opencv(path):
    network = cv2.dnn.readNetFromONNX(str(path))

    def run(image):
        network.setInput(image, "image")
        return network.forward(OUTPUTS)

    return run


def in_openvino(path):
    compiled = openvino.Core().compile_model(path, "CPU", {"INFERENCE_PRECISION_HINT": "f32"})
    return lambda image: [compiled({"image": image})[name] for name in OUTPUTS]


@pytest.mark.parametrize("options", [[], ["--size", "150x200"]])
@pytest.mark.parametrize("runtime", [in_opencv, in_openvino])
@pytest.mark.parametrize("which", ["model", "cascade"])
def test_a_runtime_gives_onnx_runtimes_detections(
    frcnn, request, pictures, tmp_path, which, runtime, options
):
    frcnn("export", request.getfixturevalue(which), *options, "--out", tmp_path / "model.onnx")
    run, session = runtime(tmp_path / "model.onnx"), open_onnx(tmp_path / "model.onnx")

    def rows(outputs):
        boxes, scores, labels, count = (np.ravel(output) for output in outputs)
        return without_padding(boxes, scores, labels, int(count[0]))

    total = 0
    for picture in [*pictures, np.zeros_like(pictures[0])] if which == "model" else [random_image(150, 200)]:
        image = picture.transpose(2, 0, 1)[None].astype(np.float32) if options else picture
        expected = rows(session.run(OUTPUTS, {"image": image}))
        assert_same(rows(run(image)), expected)
        total += len(expected)
    assert total > 6


def test_only_a_cast_reads_the_values_of_the_uint8_image(frcnn, model, tmp_path):
    frcnn("export", model, "--out", tmp_path / "model.onnx")
    nodes = onnx.load(tmp_path / "model.onnx").graph.node
    assert {node.op_type for node in nodes if "image" in node.input} == {"Cast", "Shape"}


@pytest.mark.parametrize("key", ["test.classes=ring,triangle", "test.nms_across_classes=true"])
def test_the_graph_follows_the_keys_of_predict(frcnn, model, pictures, tmp_path, key):
    def detections(*keys):
        frcnn("export", model, "test.min_score=0.005", *keys, "--out", tmp_path / "model.safetensors")
        return run_predict(
            frcnn, tmp_path / "model.safetensors", pictures, tmp_path, frcnn.json("info", model)["classes"]
        )

    plain, keyed = detections(), detections(key)
    assert 0 < sum(map(len, keyed)) < sum(map(len, plain))
    frcnn("export", tmp_path / "model.safetensors")
    for picture, expected in zip(pictures, keyed, strict=True):
        assert_same(run_onnx(open_onnx(tmp_path / "model.onnx"), picture), expected)


def test_the_int8_recipe_keeps_the_precision(frcnn, root, model, shapes, tmp_path):
    full, small = tmp_path / "full.onnx", tmp_path / "small.onnx"
    frcnn("export", model, "--out", full)
    frcnn("check", shapes, "--to-coco", tmp_path / "coco")
    subprocess.run(
        [sys.executable, root / "examples/python/quantize_int8.py", full, shapes, small], check=True
    )
    script = [sys.executable, root / "tools/onnx_results.py", small, tmp_path / "coco/train.json"]
    subprocess.run([*script, "--out", tmp_path / "results.json"], check=True)
    found = frcnn.json("score", tmp_path / "results.json", "--data", shapes, "--split", "train")["AP"]
    assert found > frcnn.json("eval", model, "--split", "train")["AP"] - 0.03
    assert small.stat().st_size < 0.4 * full.stat().st_size
