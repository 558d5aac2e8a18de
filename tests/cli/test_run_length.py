"""What follows from the length of a run, and a length that is given as a time."""

import json
import subprocess

import pytest
import yaml
from test_runs import assert_same_run, wait_until

AUTO = ["augment.zoom", "augment.mosaic", "augment.copy_paste", "augment.color.contrast", "train.ema"]
QUICK = ["input.short_side=64", "input.max_side=96", "train.validation_loss_images=1", "--device", "cpu"]


@pytest.fixture(scope="module")
def train(frcnn, made_once):
    """An epoch has two steps."""
    data = made_once("ten_shapes", lambda folder: frcnn("synth", folder, "--images", 10))
    keys = [
        *(f"{key}=auto" for key in AUTO),
        "augment.plain_share=0.2",
        "train.batch_size=4",
        "train.lr=auto",
    ]
    return lambda out, *more: ["train", "tiny", *keys, *more, *QUICK, "--data", data, "--out", out]


def saved(run):
    return yaml.safe_load((run / "config.yaml").read_text())


def chosen(run):
    config = saved(run)
    augment = config["augment"]
    return [
        *(augment[key] for key in ("zoom", "mosaic", "copy_paste")),
        augment["color"]["contrast"],
        config["train"]["ema"],
    ]


def test_augmentation_grows_with_the_epochs_and_leaves_given_keys_alone(frcnn, train, tmp_path):
    once = "train.validate_every=1000"
    frcnn(*train(tmp_path / "short", "train.epochs=12", once))
    assert chosen(tmp_path / "short") == [[1, 1], 0, 0, 0, 0.995]
    log = frcnn(*train(tmp_path / "middle", "train.epochs=24", once, "augment.color.contrast=0.7")).stderr
    assert chosen(tmp_path / "middle")[:4] == [[0.79, 1.26], 0.25, 0, 0.7] and "augment.mosaic=0.25" in log
    frcnn(*train(tmp_path / "long", "train.epochs=50", once, "model.masks=true"))
    assert chosen(tmp_path / "long") == [[0.63, 1.6], 0.5, 0.3, 0.25, 0.995]

    frcnn(*train(tmp_path / "short", "train.epochs=26", once), "--resume")
    assert chosen(tmp_path / "short") == [[1, 1], 0, 0, 0, 0.995]


def test_pasting_needs_masks(frcnn, train, tmp_path):
    frcnn.refuses(
        *train(tmp_path / "run", "augment.copy_paste=0.5"), naming=["augment.copy_paste", "model.masks"]
    )


def test_a_timed_run_is_that_of_its_steps_and_resumes_exactly(frcnn, train, tmp_path):
    keys = ["train.validate_every=20", "train.log_every=1", "model.masks=true"]
    call = train(tmp_path / "timed", "train.minutes=0.15", *keys)
    with subprocess.Popen([frcnn.path, *map(str, call)], stderr=subprocess.DEVNULL) as process:
        try:
            wait_until(lambda: (tmp_path / "timed/last.safetensors").exists(), process)
        finally:
            process.kill()
    steps = saved(tmp_path / "timed")["train"]["steps"]
    assert frcnn.json(*call, "--resume")["steps"] == steps > 0
    frcnn(*train(tmp_path / "counted", "train.minutes=0.15", f"train.steps={steps}", *keys))
    assert_same_run(tmp_path / "timed", tmp_path / "counted")

    assert frcnn.json("train", "train.minutes=0.18", "--resume", "--out", tmp_path / "timed")[
        "steps"
    ] == round(1.2 * steps)


def test_too_little_time_gives_one_step_and_a_warning(frcnn, train, tmp_path):
    done = frcnn(*train(tmp_path / "run", "train.minutes=0.0001"), "--json")
    assert json.loads(done.stdout)["steps"] == 1 and "train.minutes allows" in done.stderr


def test_a_counted_run_cannot_be_resumed_by_time(frcnn, train, tmp_path):
    frcnn(*train(tmp_path / "run", "train.steps=1"))
    frcnn.refuses(
        "train",
        "train.minutes=1",
        "--resume",
        "--out",
        tmp_path / "run",
        naming=["train.minutes", "train.steps"],
    )
