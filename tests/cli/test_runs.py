"""A run survives signals, kills, full disks and divergence."""

import json
import random
import resource
import shutil
import signal
import subprocess
import time

import pytest
import torch
from safetensors import safe_open
from safetensors.torch import load_file, save_file

STEPS = 120
RECIPE = [f"train.steps={STEPS}", "train.ema=0.99", "train.validate_every=30", "train.log_every=1"]


@pytest.fixture(scope="module")
def command(shapes):
    return lambda out, *more: [
        "train",
        "tiny",
        *RECIPE,
        "--data",
        shapes,
        "--device",
        "cpu",
        "--out",
        out,
        *more,
    ]


@pytest.fixture(scope="module")
def undisturbed(frcnn, command, tmp_path_factory):
    folder = tmp_path_factory.mktemp("undisturbed")
    frcnn(*command(folder))
    return folder


@pytest.fixture
def start(frcnn):
    """Starts the program, and ends it with the test."""
    processes = []

    def run(arguments):
        processes.append(subprocess.Popen([frcnn.path, *map(str, arguments)], stderr=subprocess.DEVNULL))
        return processes[-1]

    yield run
    for process in processes:
        process.kill()
        process.wait()


def rows(folder):
    file = folder / "metrics.jsonl"
    return [json.loads(line) for line in file.read_text().split("\n")[:-1]] if file.exists() else []


def wait_until(condition, process):
    deadline = time.monotonic() + 300
    while not condition():
        assert process.poll() is None and time.monotonic() < deadline
        time.sleep(0.001)


def has_reached(folder, step):
    return lambda: any(row["step"] >= step for row in rows(folder))


def assert_same_run(folder, reference):
    for name in ("last.safetensors", "best.safetensors"):
        got, want = load_file(folder / name), load_file(reference / name)
        assert got.keys() == want.keys()
        assert all(torch.equal(got[key], want[key]) for key in want)
    results = [
        [(row["step"], row.get("loss"), row.get("AP")) for row in rows(run)] for run in (folder, reference)
    ]
    assert results[0] == results[1]


def test_twenty_kills_change_nothing(frcnn, command, undisturbed, start, tmp_path):
    arguments = command(tmp_path, "--resume", "train.checkpoint_every=3")
    chance = random.Random(0)
    for kill in range(20):
        stale = set(tmp_path.glob(".*.partial"))
        process = start(arguments)
        wait_until(
            has_reached(tmp_path, max([5 * kill, *(row["step"] for row in rows(tmp_path))]) + 1), process
        )
        if kill % 2:
            wait_until(lambda stale=stale: set(tmp_path.glob(".*.partial")) - stale, process)  # in mid-write
        else:
            time.sleep(chance.uniform(0, 0.05))
        process.kill()
        assert process.wait() == -signal.SIGKILL
    frcnn(*arguments)
    assert_same_run(tmp_path, undisturbed)
    assert list(tmp_path.glob(".*.partial")) == []


def test_a_stop_signal_saves_and_the_run_resumes(frcnn, command, undisturbed, start, tmp_path):
    for step, number in [(10, signal.SIGINT), (60, signal.SIGTERM)]:
        process = start(command(tmp_path, "--resume"))
        wait_until(has_reached(tmp_path, step), process)
        process.send_signal(number)
        assert process.wait() == 128 + number
        with safe_open(tmp_path / "last.safetensors", "pt") as file:
            assert int(file.metadata()["train/step"]) == rows(tmp_path)[-1]["step"]
    frcnn(*command(tmp_path, "--resume"))
    assert_same_run(tmp_path, undisturbed)


def test_two_runs_cannot_share_a_folder(frcnn, command, start, tmp_path):
    arguments = command(tmp_path, "--resume", "train.steps=100000")
    wait_until(has_reached(tmp_path, 1), start(arguments))
    frcnn.refuses(*arguments, naming=["another process"])


def test_a_finished_run_is_never_written_over(frcnn, command, undisturbed, shapes, tmp_path):
    run = shutil.copytree(undisturbed, tmp_path / "run")
    frcnn.refuses(*command(run), naming=["--resume"])
    frcnn.refuses(*command(run, "--resume", "train.batch_size=8"), naming=["train.batch_size was 4"])
    frcnn.refuses(*command(run, "--resume", "train.steps=5"), naming=[f"{STEPS} steps"])

    data = shutil.copytree(shapes, tmp_path / "data")
    labels = json.loads((data / "annotations/instances_train.json").read_text())
    frcnn("train", run / "config.yaml", "--data", data, "--out", run, "--resume", "--device", "cpu")
    labels["annotations"].pop()
    (data / "annotations/instances_train.json").write_text(json.dumps(labels))
    frcnn.refuses("train", run / "config.yaml", "--data", data, "--out", run, "--resume", naming=["boxes"])
    assert_same_run(run, undisturbed)

    (run / "last.safetensors").unlink()
    frcnn.refuses(*command(run, "--resume"), naming=["best.safetensors"])


@pytest.mark.parametrize("record", ["tiny\ntrain:\n  steps: 4\n", "", None])
def test_a_run_keeps_its_values_when_the_shipped_config_has_changed(frcnn, shapes, tmp_path, record):
    call = ["--data", shapes, "--out", tmp_path, "--device", "cpu", "--resume", "train.seed=3"]
    frcnn("train", "tiny", *call, "train.steps=2", "model.head_channels=48", "train.warmup_steps=7")
    # Now it is a run of an earlier release, whose `tiny` had those values itself.
    last = tmp_path / "last.safetensors"
    with safe_open(last, "pt") as file:
        metadata = file.metadata()
    assert metadata.pop("train/shipped_config") == "tiny\n"
    metadata["config"] = metadata["config"].replace("  steps: 2\n", "  steps: 4\n")
    save_file(load_file(last), last, metadata | ({} if record is None else {"train/shipped_config": record}))

    frcnn.refuses("train", "tiny", *call, "train.warmup_steps=50", naming=["train.warmup_steps was 7"])
    assert frcnn.json("train", "tiny", *call)["steps"] == 4
    assert (
        frcnn.json("train", "tiny", *call, "train.steps=5", "gpu.blocked_stem=false", "train.accumulate=2")[
            "steps"
        ]
        == 5
    )
    assert "head_channels: 48" in (tmp_path / "config.yaml").read_text()


def test_a_resumed_run_is_the_base_of_the_calls_own_values(frcnn, command, undisturbed, tmp_path):
    run = shutil.copytree(undisturbed, tmp_path / "run")
    call = command(run, "--resume")
    frcnn(*(word for word in call if word != "train.ema=0.99"))
    assert_same_run(run, undisturbed)
    frcnn.refuses(*call, "train.ema=0", naming=["train.ema was 0.99"])
    (tmp_path / "own.yaml").write_text("base: tiny\ntrain: {momentum: 0.5}\n")
    for config, change in {"small": "model.width was 16", tmp_path / "own.yaml": "momentum was 0.9"}.items():
        frcnn.refuses(*(config if word == "tiny" else word for word in call), naming=[change])


def test_a_requeued_file_that_says_auto_keeps_the_runs_hold_out(frcnn, shapes, tmp_path):
    (tmp_path / "own.yaml").write_text("base: tiny\ndata: {holdout_by: auto}\n")
    data = shapes / "annotations/instances_train.json"
    call = ["train", tmp_path / "own.yaml", "--data", data, "--out", tmp_path / "run", "--device", "cpu"]
    for steps in (1, 2):
        frcnn(*call, f"train.steps={steps}", "--resume")
        saved = (tmp_path / "run/config.yaml").read_text()
        assert "holdout_by: scene" in saved and 'holdout_of: ""' not in saved


def test_a_failed_write_keeps_the_previous_checkpoint(frcnn, command, undisturbed, tmp_path):
    limit = (undisturbed / "last.safetensors").stat().st_size // 2

    def limit_file_size():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit))

    run = shutil.copytree(undisturbed, tmp_path / "run")
    done = frcnn(*command(run, "--resume", f"train.steps={STEPS + 3}"), status=1, preexec_fn=limit_file_size)
    assert "last.safetensors: cannot be written" in done.stderr
    assert (run / "last.safetensors").read_bytes() == (undisturbed / "last.safetensors").read_bytes()
    assert list(run.glob(".*.partial")) == []


def test_a_checkpoint_exists_before_the_first_validation(frcnn, command, shapes, start, tmp_path):
    data, run = shutil.copytree(shapes, tmp_path / "data"), tmp_path / "run"
    process = start([data if word == shapes else word for word in command(run, "train.validate_every=100")])
    wait_until(has_reached(run, 1), process)
    labels = json.loads((data / "annotations/instances_val.json").read_text())
    next(data.rglob(labels["images"][0]["file_name"].split("/")[-1])).unlink()
    assert process.wait() == 2
    with safe_open(run / "last.safetensors", "pt") as file:
        assert file.metadata()["train/step"] == "100"


def test_divergence_stops_the_run_and_says_where(frcnn, command, tmp_path):
    wild = ["train.optimizer=sgd", "train.lr=1e6", "train.clip_norm=0", "model.norm=frozen"]
    error = frcnn(*command(tmp_path, *wild), status=1).stderr.partition("error: ")[2]
    assert all(word in error for word in ("not finite", "_loss", ".jpg", "train.lr"))
    assert rows(tmp_path)[-1]["skipped_steps"] == 19
    assert not (tmp_path / "last.safetensors").exists()


def test_running_out_of_memory_names_the_setting(frcnn, command, tmp_path):
    def limit_memory():
        resource.setrlimit(resource.RLIMIT_DATA, (3 << 30, 3 << 30))

    large = ["input.short_side=2048", "input.max_side=4096", "model.width=256", "data.prefetch=1"]
    assert "train.accumulate" in frcnn(*command(tmp_path, *large), status=1, preexec_fn=limit_memory).stderr
