"""`frcnn import` and `frcnn export --format torchvision`, against PyTorch and torchvision themselves."""

import argparse
import json
import os

import pytest
import torch
import yaml
from detections import as_rows, assert_same, open_onnx, run_onnx, run_predict
from random_weights import detector_shapes, import_random, random_image, random_tensors
from safetensors import safe_open
from safetensors.torch import load_file, save_file
from torchvision.models.detection import (
    FasterRCNN_ResNet50_FPN_Weights,
    fasterrcnn_resnet50_fpn,
    fasterrcnn_resnet50_fpn_v2,
)

COCO_NAMES = FasterRCNN_ResNet50_FPN_Weights.COCO_V1.meta["categories"]


def assert_identical(found, expected):
    assert found.keys() == expected.keys()
    for name, tensor in expected.items():
        assert (found[name].dtype, found[name].shape) == (tensor.dtype, tensor.shape), name
        assert found[name].numpy().tobytes() == tensor.numpy().tobytes(), name


def run_torchvision(model, image):
    with torch.no_grad():
        (found,) = model.eval()([torch.from_numpy(image).permute(2, 0, 1) / 255])
    return as_rows(found["boxes"].numpy(), found["scores"].numpy(), found["labels"].numpy() - 1)


def metadata(path):
    with safe_open(path, "pt") as file:
        return file.metadata()


@pytest.fixture(scope="module")
def tiny_state(frcnn):
    return random_tensors(detector_shapes(frcnn, "tiny"))


@pytest.fixture
def load(frcnn, tmp_path):
    """Saves anything with torch.save, and returns the tensors that `frcnn import` finds there."""

    def run(contents, **options):
        torch.save(contents, tmp_path / "in.pth", **options)
        frcnn("import", tmp_path / "in.pth", "--config", "tiny", "--out", tmp_path / "out.safetensors")
        return load_file(tmp_path / "out.safetensors")

    return run


@pytest.mark.parametrize(
    ("config", "construct"),
    [
        ("torchvision_r50_fpn", fasterrcnn_resnet50_fpn),
        ("torchvision_r50_fpn_v2", fasterrcnn_resnet50_fpn_v2),
    ],
)
def test_round_trip_keeps_every_bit_and_the_detections(frcnn, tmp_path, config, construct):
    sizes = {"min_size": 200, "max_size": 300, "rpn_post_nms_top_n_test": 200}
    original = construct(weights=None, weights_backbone=None, num_classes=4, **sizes)
    state = original.state_dict()
    state |= random_tensors({name: tensor.shape for name, tensor in state.items() if tensor.ndim})
    state["backbone.body.bn1.num_batches_tracked"].fill_(2**40 + 1)
    original.load_state_dict(state)
    first, model, second = tmp_path / "first.pth", tmp_path / "model.safetensors", tmp_path / "second.pth"
    torch.save(original.state_dict(), first)

    keys = ["input.short_side=200", "input.max_side=300", "test.proposals.count=200"]
    frcnn("import", first, *keys, "--config", config, "--out", model)
    frcnn("export", model, "--format", "torchvision", "--out", second)
    frcnn("export", model, "--format", "onnx", "--out", tmp_path / "model.onnx")
    returned = torch.load(second, weights_only=True)
    assert_identical(returned, state)
    original.load_state_dict(returned, strict=True)

    images = [random_image(171, 233), random_image(420, 150)]
    session = open_onnx(tmp_path / "model.onnx")
    expected = [run_torchvision(original, image) for image in images]
    for image, rows in zip(images, expected, strict=True):
        assert len(rows) == 100
        assert_same(run_onnx(session, image), rows)
    for found, rows in zip(run_predict(frcnn, model, images, tmp_path), expected, strict=True):
        assert_same(found, rows)


@pytest.mark.parametrize(
    ("config", "epsilon"), [("torchvision_r50_fpn", 0), ("torchvision_r50_fpn_v2", 0.01)]
)
def test_the_printed_python_builds_the_same_detector(frcnn, tmp_path, config, epsilon):
    keys = ["model.backbone=resnet18", f"model.norm_epsilon={epsilon}", "model.anchors.ratios=[1, 3]"]
    keys += ["input.short_side=96", "input.mean=[0.5, 0.4, 0.3]", "test.nms_iou=0.3", "test.min_score=0.2"]
    model = import_random(frcnn, tmp_path, config, *keys)
    done = frcnn("export", model, "--format", "torchvision", "--out", tmp_path / "out.pth")
    names = {}
    exec(done.stderr.split("\n\n")[1], names)
    names["model"].load_state_dict(torch.load(tmp_path / "out.pth"), strict=True)
    image = random_image(100, 130)
    expected = run_torchvision(names["model"], image)
    assert len(expected) > 5
    assert_same(run_predict(frcnn, model, [image], tmp_path)[0], expected)


def test_a_model_that_torchvision_would_run_differently_is_refused(frcnn, tmp_path):
    model = import_random(frcnn, tmp_path, "tiny", "model.norm=group", "input.tile=64")
    out = tmp_path / "out.pth"
    reasons = ["model.pooling.aligned", "model.anchors.rounded", "input.rounding", "model.norm", "input.tile"]
    frcnn.refuses("export", model, "--format", "torchvision", "--out", out, naming=reasons)
    assert not out.exists()


@pytest.mark.parametrize("zipped", [True, False])
@pytest.mark.parametrize("protocol", [2, 4])
def test_a_training_checkpoint_gives_its_model_entry(load, tiny_state, zipped, protocol):
    checkpoint = {
        "optimizer": {"state": {0: {"momentum_buffer": torch.ones(3, dtype=torch.float64)}}, "lr": 0.1},
        "model": {f"module.{name}": torch.nn.Parameter(tensor) for name, tensor in tiny_state.items()},
        "args": argparse.Namespace(steps=[16, 22], seed=-(2**70), tags={"a"}, blob=b"\xff"),
    }
    found = load(checkpoint, pickle_protocol=protocol, _use_new_zipfile_serialization=zipped)
    assert_identical(found, tiny_state)


def test_old_key_names_are_understood(load, tiny_state):
    def old(name):
        if name.startswith("backbone.fpn."):
            return name.replace(".0.weight", ".weight").replace(".0.bias", ".bias")
        return name.replace("rpn.head.conv.0.0", "rpn.head.conv")

    renamed = {old(name): tensor for name, tensor in tiny_state.items()}
    assert {"backbone.fpn.inner_blocks.0.weight", "rpn.head.conv.bias"} <= renamed.keys()
    assert_identical(load(renamed), tiny_state)


def test_views_of_storages_are_gathered(load, tiny_state):
    flat = torch.cat([tensor.flatten() for tensor in tiny_state.values()])
    pieces = flat.split([tensor.numel() for tensor in tiny_state.values()])
    views = {name: piece.view(tiny_state[name].shape) for name, piece in zip(tiny_state, pieces, strict=True)}
    for name, change in {
        "rpn.head.conv.0.0.weight": lambda tensor: tensor.contiguous(memory_format=torch.channels_last),
        "roi_heads.box_head.fc7.weight": lambda tensor: tensor.t(),
        "roi_heads.box_head.fc7.bias": lambda tensor: tensor[5].expand(len(tensor)),
        "roi_heads.box_head.fc6.bias": lambda tensor: flat[7::3][: len(tensor)],
    }.items():
        views[name] = change(views[name])
    assert_identical(load(views), views)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float64])
def test_other_precisions_become_float32(load, tiny_state, dtype):
    state = {name: tensor.to(dtype) for name, tensor in tiny_state.items()}
    assert_identical(load(state), {name: tensor.float() for name, tensor in state.items()})


def test_a_state_dict_may_be_safetensors(frcnn, tiny_state, tmp_path):
    save_file(tiny_state, tmp_path / "in.safetensors")
    frcnn("import", tmp_path / "in.safetensors", "--config", "tiny", "--out", tmp_path / "out.safetensors")
    assert_identical(load_file(tmp_path / "out.safetensors"), tiny_state)


def test_reading_runs_no_code(load, tiny_state, tmp_path):
    marker = tmp_path / "marker"

    class MakesFolder:
        def __reduce__(self):
            return os.mkdir, (str(marker),)

    assert_identical(load({"model": tiny_state, "extra": MakesFolder()}), tiny_state)
    assert not marker.exists()
    torch.load(tmp_path / "in.pth", weights_only=False)
    assert marker.exists()


def test_a_coco_head_keeps_its_columns_and_gets_its_names(frcnn, tmp_path):
    weights, out = tmp_path / "fasterrcnn_resnet50_fpn_coco-258fb6c6.pth", tmp_path / "out.safetensors"
    torch.save(random_tensors(detector_shapes(frcnn, "tiny", classes=90)), weights)
    expected = [f"unused_{id}" if name == "N/A" else name for id, name in enumerate(COCO_NAMES)][1:]
    options = [[]]
    for names in (COCO_NAMES, COCO_NAMES[1:], [name for name in COCO_NAMES[1:] if name != "N/A"]):
        path = tmp_path / f"{len(names)}.txt"
        path.write_text("\ufeff" + "\r\n".join(names) + "\r\n\r\n")
        options.append(["--classes", path])
    for option in options:
        frcnn("import", weights, "model.norm=frozen", "--config", "tiny", *option, "--out", out)
        assert json.loads(metadata(out)["classes"]) == expected
        assert json.loads(metadata(out)["class_ids"]) == [str(id) for id in range(1, 91)]


def test_the_epsilon_of_coco_follows_the_contents_and_not_the_name(frcnn, shapes, tmp_path):
    published, out = "fasterrcnn_resnet50_fpn_coco-258fb6c6.pth", tmp_path / "out.safetensors"

    def epsilon(model):
        return float(yaml.safe_load(metadata(model)["config"])["model"]["norm_epsilon"])

    def imported(name, tensors, *keys):
        torch.save(tensors, tmp_path / name)
        frcnn("import", tmp_path / name, "model.norm=frozen", *keys, "--config", "tiny", "--out", out)
        return epsilon(out)

    coco = random_tensors(detector_shapes(frcnn, "tiny", classes=90))
    assert imported(published, coco) == imported("renamed.pth", coco) == 0
    assert imported(published, coco, "model.norm_epsilon=1e-5") == 1e-5
    assert imported(published, coco, "model.norm=batch") == 1e-5
    assert imported(published, random_tensors(detector_shapes(frcnn, "tiny"))) == 1e-5
    assert imported(published, coco | {"backbone.body.bn1.num_batches_tracked": torch.tensor(7)}) == 1e-5
    assert imported(published, coco | {"backbone.body.bn1.running_var": torch.zeros(16)}) == 1e-5

    keys = [f"model.weights={tmp_path / 'renamed.pth'}", "model.norm=frozen", "--data", shapes]
    frcnn("train", "tiny", *keys, "train.steps=1", "--out", tmp_path / "run")
    frcnn("train", "tiny", *keys, "train.steps=2", "--out", tmp_path / "run", "--resume")
    assert epsilon(tmp_path / "run/last.safetensors") == 0


def test_wrong_imports_are_refused(frcnn, tiny_state, tmp_path):
    source, out = tmp_path / "in.pth", tmp_path / "out.safetensors"

    def refuses(*words, options=()):
        frcnn.refuses("import", source, "--config", "tiny", "--out", out, *options, naming=words)
        assert not out.exists()

    refuses(source, "there is no file")
    for contents, words in [
        (torch.nn.Linear(2, 2), ["state_dict()"]),
        (torch.nn.Linear(2, 2).state_dict(), ["neither"]),
        (tiny_state | {"rpn.head.bbox_pred.bias": torch.ones(5)}, ["rpn.head.bbox_pred.bias", "[5]", "[12]"]),
        (tiny_state | {"rpn.head.bbox_pred.bias": torch.full([12], torch.nan)}, ["NaN"]),
        (tiny_state | {"roi_heads.other_head.weight": torch.ones(1)}, ["other_head", "no place"]),
        (tiny_state | {"roi_heads.mask_head.weight": torch.ones(1)}, ["roi_heads.mask_head.0"]),
        (tiny_state | {"huge": torch.ones(1).expand(10**6, 10**6)}, ["many times"]),
    ]:
        torch.save(contents, source)
        refuses(source, *words)
    for zipped in (False, True):
        torch.save(tiny_state, source, _use_new_zipfile_serialization=zipped)
        whole = source.read_bytes()
        source.write_bytes(whole[:-100])
        refuses(source, "truncated")
    source.write_bytes(whole[:1_000_000] + b"flipped!" + whole[1_000_008:])
    refuses(source, "damaged")
    source.write_bytes(whole)
    for names, word in [("a\nb\n", "2 names"), ("a\nb\na\n", "'a' twice")]:
        (tmp_path / "names.txt").write_text(names)
        refuses("names.txt", word, options=["--classes", tmp_path / "names.txt"])
