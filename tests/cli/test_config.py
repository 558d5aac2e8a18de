import pytest
import yaml

SHIPPED = ["tiny", "small", "r50_fpn", "torchvision_r50_fpn"]


@pytest.fixture
def resolve(frcnn, tmp_path):
    def run(text, *overrides):
        (tmp_path / "mine.yaml").write_bytes(text if isinstance(text, bytes) else text.encode())
        return yaml.safe_load(frcnn("config", tmp_path / "mine.yaml", *overrides).stdout)

    return run


@pytest.mark.parametrize("name", SHIPPED)
def test_a_resolved_config_resolves_to_itself(frcnn, tmp_path, name):
    odd = [
        'data.classes=["a: b", "c\\"d", "é\\t\u00a0", "1"]',
        "loss.class_weights.by_name={x y: 2}",
        "data.val=#1",
    ]
    resolved = frcnn("config", name, *odd, cwd=tmp_path).stdout
    assert yaml.safe_load(resolved)["data"]["classes"] == ["a: b", 'c"d', "é\t\u00a0", "1"]
    (tmp_path / "resolved.yaml").write_text(resolved)
    assert frcnn("config", tmp_path / "resolved.yaml").stdout == resolved


def test_later_layers_win(resolve, tmp_path):
    (tmp_path / "sub").mkdir()
    (tmp_path / "sub/parent.yaml").write_text("base: tiny\ntrain: {seed: 1, lr: 0.5}\ndata: {path: set}\n")
    (tmp_path / "sub/set").mkdir()
    config = resolve("base: sub/parent.yaml\ntrain:\n  seed: 2\n  momentum: 0.1\n", "train.momentum=0.2")
    assert [config["train"][key] for key in ("steps", "lr", "seed", "momentum")] == [600, 0.5, 2, 0.2]
    assert config["data"]["path"] == str(tmp_path / "sub/set")


def test_epochs_replace_inherited_steps_but_not_given_ones(resolve):
    assert resolve("base: tiny", "train.epochs=3")["train"]["steps"] == 0
    assert resolve("base: tiny", "train.steps=7", "train.epochs=3")["train"]["steps"] == 7
    assert resolve("base: tiny", "train.minutes=3")["train"]["steps"] == 0
    assert resolve("base: tiny", "train.minutes=0")["train"]["steps"] == 600
    assert resolve("train: {minutes: 3}", "train.epochs=3")["train"]["minutes"] == 0


@pytest.mark.parametrize(
    "text",
    [
        b"\xef\xbb\xbftrain:\r\n  lr: 1e-3\r\n  deterministic: Yes\r\n  optimizer: SGD\r\n\r\n",
        "---\ntrain.lr: '0.001'\ntrain.deterministic: on  # why not\ntrain.optimizer: sgd\nmodel:\n...\n",
        "train: {lr: .001, deterministic: true, optimizer: sgd}\n".encode("utf-16"),
        "train:\r\u00a0\u00a0lr:\u00a00.001\r  deterministic: true\r  optimizer: sgd\r",
    ],
)
def test_configs_as_people_save_them(resolve, text):
    assert resolve(text) == resolve("train:\n  lr: 0.001\n  deterministic: true\n  optimizer: sgd\n")


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("train:\n  seed: 1\n  batchsize: 2\n", ["mine.yaml:3", "train.batchsize", "train.batch_size"]),
        ("lr: 0.1\n", ["'lr'", "train.lr"]),
        ("modle:\n  width: 8\n", ["'modle'", "'model'"]),
        ("train:\n  lr: 0,01\n", ["train.lr", "0,01"]),
        ("train:\n  lr: .nan\n", ["train.lr"]),
        ("train:\n  lr: -1\n", ["train.lr"]),
        ("train:\n  lr:\n", ["train.lr", "no value"]),
        ("train:\n  lr: 1\n  lr: 2\n", ["train.lr", "twice"]),
        ("train:\n  epochs: 2.5\n", ["train.epochs", "whole"]),
        ("train:\n  epochs: [1]\n", ["train.epochs", "list"]),
        ("train:\n  batch_size: 0\n", ["train.batch_size", "from 1"]),
        ("train: {batch_size: 4, accumulate: 3}\n", ["train.accumulate", "divide"]),
        ("train: 5\n", ["train", "section"]),
        ("train:\n\tlr: 1\n", ["mine.yaml"]),
        ("model: {backbone: vgg}\n", ["vgg", "resnet50"]),
        ("model: {anchors: {sizes: [32]}}\n", ["model.anchors.sizes", "needs 5"]),
        ("base: mine.yaml\n", ["circle"]),
        ("base: smal\n", ["smal", "small"]),
        ("base: tiny\n---\nbase: small\n", ["several"]),
        (",", ["mine.yaml:1", "comma"]),
        ("# mine\n{train: {lr: 1}},\n", ["mine.yaml:2", "comma"]),
        ("base: tiny\n---\n, a\n", ["mine.yaml:3", "comma"]),
        ("", ["empty"]),
        ("- a\n", ["not a config"]),
        ("model: &a {anchors: *a}\n", ["model.anchors.anchors"]),
        pytest.param("train: " + "[" * 100_000, ["mine.yaml"], id="nesting"),
        pytest.param("#" * 300_000, ["limit"], id="size"),
    ],
)
def test_a_wrong_config_is_named(frcnn, tmp_path, text, words):
    (tmp_path / "mine.yaml").write_text(text)
    frcnn.refuses("config", tmp_path / "mine.yaml", naming=words)


@pytest.mark.parametrize(("value", "cause"), [("[1],2", "comma"), ("[1] [2]", "after its closing bracket")])
def test_no_part_of_an_override_is_dropped(frcnn, value, cause):
    frcnn.refuses("config", "tiny", f"augment.scales={value}", naming=["augment.scales", cause])


def test_a_long_chain_of_bases_is_refused(frcnn, tmp_path):
    for number in range(20):
        (tmp_path / f"{number}.yaml").write_text(f"base: {number + 1}.yaml\n")
    frcnn.refuses("config", tmp_path / "0.yaml", naming=["more than 16"])


def test_the_manual_lists_todays_keys(frcnn, root):
    assert frcnn("config", "--reference").stdout in (root / "docs/configuration.md").read_text()
