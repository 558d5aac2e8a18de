"""Starting from weights: known classes, their rates, and a recipe that gives way to them."""

import json

import pytest
import torch
import torchvision
import yaml
from dataset_files import CAT, Picture, put, write_dataset
from random_weights import backbone_shapes, import_random, random_tensors
from safetensors.torch import load_file, save_file

SMALL_INPUT = ["input.short_side=64", "input.max_side=96", "train.rois.samples=32", "test.proposals.count=32"]
FIRST_STEP = 1.5 * 0.001  # of small's cautious AdamW, at a rate of 0.001


@pytest.fixture
def train(frcnn, shapes, tmp_path):
    def run(name, *words, data=shapes):
        frcnn("train", *words, "--data", data, "--out", tmp_path / name, "--resume", "--device", "cpu")
        return load_file(tmp_path / name / "last.safetensors")

    return run


def saved_config(folder):
    return yaml.safe_load((folder / "config.yaml").read_text())


def test_rows_of_the_class_layers_are_kept_by_name(frcnn, train, shapes, tmp_path):
    first, second, third = frcnn.json("check", shapes)["classes"][:3]
    keys = ["tiny", "model.box_stages=2", "train.steps=2"]
    before = train("before", *keys, f"data.classes={first},{second}")
    keys += [f"model.weights={tmp_path / 'before/last.safetensors'}", "train.lr=0"]
    keys += [f"data.classes={second},{third},{first}"]
    added, mapped = train("added", *keys), train("mapped", *keys, f"model.classes_from={{{third}: {first}}}")
    for layer in ("box_predictor.cls_score", "box_predictor2.cls_score", "box_predictor2.bbox_pred"):
        for name in (f"roi_heads.{layer}.weight", f"roi_heads.{layer}.bias"):
            old = before[name].view(3, -1)
            assert torch.equal(added[name].view(4, -1)[[0, 3, 1]], old)
            assert not any(torch.equal(added[name].view(4, -1)[2], row) for row in old[1:])
            assert torch.equal(mapped[name].view(4, -1), old[[0, 2, 1, 1]])
    shared = "roi_heads.box_predictor.bbox_pred.weight"
    assert torch.equal(added[shared], before[shared])

    call = ["train", *keys, "--data", shapes, "--out", tmp_path / "refused"]
    frcnn.refuses(*call, f"model.classes_from={{{third}: {first}s}}", naming=["last.safetensors", first])
    frcnn.refuses(*call, f"model.classes_from={{owl: {first}}}", naming=["dataset", "owl"])
    frcnn.refuses(*call, "model.weights=none", f"model.classes_from={{{third}: a}}", naming=["class names"])


def test_the_pretrained_rate_follows_the_size_of_the_weights(train, tmp_path):
    """AdamW's first step moves every weight by its rate."""
    layer, new_layer = "layer3.0.conv1.weight", "rpn.head.conv.0.0.weight"
    backbone = random_tensors(backbone_shapes("resnet18", 16, "frozen"))
    size = backbone[layer].square().mean().sqrt().item()
    save_file(backbone, tmp_path / "large")
    save_file(backbone | {layer: backbone[layer] / 10}, tmp_path / "small")
    keys = ["tiny", "model.norm=batch", "train.steps=1", "train.weight_decay=0"]
    start = train("start", *keys, "train.lr=0")[new_layer]
    for file, factor, want in [
        ("large", "auto", size / 0.24),
        ("small", "auto", size / 2.4),
        ("large", 3, 3),
    ]:
        own = [f"model.weights={tmp_path / file}", f"train.pretrained_lr_factor={factor}"]
        after = train(f"{file}{factor}", *keys, *own)
        moved = after[f"backbone.body.{layer}"] - load_file(tmp_path / file)[layer]
        assert moved.abs().max() == pytest.approx(0.002 * want, rel=0.01)
        assert (after[new_layer] - start).abs().max() == pytest.approx(0.002, rel=0.01)


def test_new_laterals_and_their_rates_make_up_for_the_size_of_the_backbones_maps(train, tmp_path):
    torch.manual_seed(0)
    resnet = torchvision.models.resnet18().requires_grad_(False)
    stages = [torch.nn.Sequential(resnet.conv1, resnet.bn1, resnet.relu, resnet.maxpool, resnet.layer1)]
    stages += [resnet.layer2, resnet.layer3, resnet.layer4]
    gains = [4, 1, 8, 0.25]
    smooth_images = torch.nn.functional.interpolate(torch.randn(8, 3, 5, 5), 160, mode="bilinear")
    value = smooth_images
    for stage, size, gain in zip(stages, [3, 2, 1.5, 0.5], gains, strict=True):
        norms = [module for module in stage.modules() if isinstance(module, torch.nn.BatchNorm2d)]
        for norm in norms:
            norm.weight.uniform_(0.5, 1.5)
            norm.bias.uniform_(-1.5, 0.5)
        scale = size / gain / stage(value).square().mean().sqrt()
        for norm in norms:
            norm.weight *= scale
            norm.bias *= scale
        value = stage(value)
    save_file(resnet.state_dict(), tmp_path / "resnet")

    keys = ["small", *SMALL_INPUT, f"model.weights={tmp_path / 'resnet'}", "model.box_stages=1"]
    keys += ["train.steps=1", "train.weight_decay=0"]
    plain = train("plain", *keys, "train.lr=0", "train.pretrained_lr_factor=1")
    start, after = train("start", *keys, "train.lr=0"), train("after", *keys, "train.lr=0.001")
    again = train("again", *keys, "train.lr=0", f"model.weights={tmp_path / 'start/last.safetensors'}")
    for level, gain in enumerate(gains):
        name = f"backbone.fpn.inner_blocks.{level}.0.weight"
        assert torch.equal(start[name], gain * plain[name])
        assert (after[name] - start[name]).abs().max() == pytest.approx(FIRST_STEP * gain, rel=0.01)
        assert torch.equal(again[name], start[name])


def test_the_group_norms_of_a_new_pyramid_start_and_learn_at_the_size_of_its_maps(train, tmp_path):
    save_file(random_tensors(backbone_shapes("resnet18", 64, "frozen")), tmp_path / "resnet")
    keys = ["small", *SMALL_INPUT, f"model.weights={tmp_path / 'resnet'}", "model.box_stages=1"]
    keys += ["model.head_norm=group", "train.steps=1", "train.lr=0.001"]
    first = train("first", *keys)
    again = train("again", *keys, "train.lr=0", f"model.weights={tmp_path / 'first/last.safetensors'}")
    for name, size in [("inner_blocks.0", 3), ("inner_blocks.3", 0.5), ("layer_blocks.0", 4)]:
        name = f"backbone.fpn.{name}.1.weight"
        assert (first[name] - size).abs().max() == pytest.approx(FIRST_STEP * size, rel=0.01)
        assert torch.equal(again[name], first[name])


def test_the_whole_recipe_resumes_exactly_without_its_weights_file(frcnn, train, tmp_path):
    weights = import_random(frcnn, tmp_path, "small", "model.fpn_channels=32", "model.head_channels=32")
    keys = ["small", *SMALL_INPUT, f"model.weights={weights}", "model.anchors.sizes=auto", "train.lr=1e-4"]
    keys += ["model.stochastic_depth=0.5", "train.decay=constant", "train.warmup_steps=0"]
    whole = train("whole", *keys, "train.steps=4")
    steady = train("steady", *keys, "train.steps=4", "model.stochastic_depth=0")
    train("parts", *keys, "train.steps=2")
    weights.unlink()
    parts = train("parts", *keys, "train.steps=4")
    assert all(torch.equal(tensor, parts[name]) for name, tensor in whole.items())
    assert not all(torch.equal(tensor, steady[name]) for name, tensor in whole.items())


def test_a_shipped_config_takes_the_sizes_of_the_weights_that_the_user_names(frcnn, train, tmp_path):
    earlier = import_random(frcnn, tmp_path, "tiny", "model.width=64", "model.norm=frozen")
    keys = ["small", *SMALL_INPUT, f"model.weights={earlier}"]
    for steps in (1, 2):
        train("run", *keys, f"train.steps={steps}")
        model = saved_config(tmp_path / "run")["model"]
        assert [model[key] for key in ("backbone", "fpn_channels", "box_stages")] == ["resnet18", 32, 1]
    call = ["train", *keys, "model.box_stages=2", "--out", tmp_path / "refused"]
    frcnn.refuses(*call, "--data", saved_config(tmp_path / "run")["data"]["path"], naming=["does not fit"])

    save_file(random_tensors(backbone_shapes("resnet34", 64, "frozen")), tmp_path / "classifier")
    train("other", "small", *SMALL_INPUT, f"model.weights={tmp_path / 'classifier'}", "train.steps=1")
    model = saved_config(tmp_path / "other")["model"]
    assert (model["backbone"], model["box_stages"]) == ("resnet34", 3)


def test_automatic_anchors_follow_the_input_size_and_tiny_boxes_are_warned_of(frcnn, tmp_path):
    write_dataset("yolo", tmp_path / "pets", train=[Picture("a.png", [CAT])], val=[Picture("b.png", [CAT])])
    sizes = {}
    for side in (24, 96, 320):
        keys = [f"input.short_side={side}", f"input.max_side={2 * side}", "model.anchors.sizes=auto"]
        box = frcnn.json("check", tmp_path / "pets", *keys)["box_sizes"]["side_at_input"]["median"]
        run = tmp_path / str(side)
        log = frcnn("train", "tiny", *keys, "train.steps=1", "--data", tmp_path / "pets", "--out", run).stderr
        assert ("most boxes are under 16 pixels" in log) == (box < 16) == (side == 24)
        sizes[side] = saved_config(run)["model"]["anchors"]["sizes"]
        assert sizes[side] == [round(min(max(box, 16), 32) * 2**level) for level in range(5)]
    assert sizes[24] != sizes[320]


@pytest.mark.parametrize("own_file", [False, True])
def test_the_models_input_and_network_are_kept_unless_the_user_sets_them(train, tmp_path, own_file):
    keys = ["input.tile=96", "input.tile_overlap=0.4", "input.short_side=64", "input.max_side=64"]
    keys += ["model.pooling.aligned=false", "model.anchors.ratios=1", "model.anchors.sizes=8,16,32,64,128"]
    train("before", "tiny", *keys, "input.mean=0.1,0.2,0.3", "input.bit_depth=12", "train.steps=1")
    before = saved_config(tmp_path / "before")
    config = put(tmp_path / "own.yaml", "train: {batch_size: 2, rois: {samples: 8}}") if own_file else "tiny"
    keys = [config, f"model.weights={tmp_path / 'before/last.safetensors'}", "test.proposals.count=16"]
    for steps in 1, 2:
        train("kept", *keys, f"train.steps={steps}")
        after = saved_config(tmp_path / "kept")
        assert after["input"] == before["input"]
        assert all(after["model"][key] == before["model"][key] for key in ("pooling", "anchors", "width"))
    train("set", *keys, "train.steps=1", "input.tile=0", "input.short_side=96")
    own = saved_config(tmp_path / "set")["input"]
    assert (own["tile"], own["short_side"], own["mean"]) == (0, 96, [0.1, 0.2, 0.3])


def test_a_worse_model_is_not_announced_as_the_best(frcnn, shapes, trained_run, tmp_path):
    start, run = trained_run / "best.safetensors", tmp_path / "run"
    call = ["train", "tiny", f"model.weights={start}", "train.lr=0.05", "train.validate_every=1"]
    call += ["train.patience=1", "--data", shapes, "--out", run, "--resume", "--device", "cpu", "--json"]
    ap = frcnn.json("eval", start)["AP"]
    for steps in 2, 3:
        done = frcnn(*call, f"train.steps={steps}")
        result = json.loads(done.stdout)
        assert result["steps"] == steps and "did not beat its starting weights" in done.stderr
        assert result["best"]["step"] == 0 and result["best"]["AP"] == result["start_AP"] == pytest.approx(ap)
    assert frcnn.json("eval", run / "best.safetensors")["AP"] == pytest.approx(ap)
    rows = [json.loads(line) for line in (run / "metrics.jsonl").read_text().splitlines()]
    assert [row["step"] for row in rows if row["kind"] == "val"] == [0, 1, 2, 3]


def test_training_that_beats_its_start_says_nothing_of_it(frcnn, shapes, trained_run, tmp_path):
    """The start takes rings for triangles, and triangles for rings."""
    keys = [f"model.weights={trained_run / 'best.safetensors'}", "train.steps=40", "train.validate_every=40"]
    keys.append("model.classes_from={ring: triangle, triangle: ring}")
    done = frcnn("train", "tiny", *keys, "--data", shapes, "--out", tmp_path, "--device", "cpu", "--json")
    result = json.loads(done.stdout)
    assert result["best"]["step"] == 40 and result["best"]["AP"] > result["start_AP"] > 0
    assert "did not beat" not in done.stderr
