"""Fixtures that run the built program as a user would."""

import fcntl
import importlib
import json
import os
import shutil
import signal
import subprocess
from pathlib import Path

import pytest
from fork_server import ForkServer

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("FRCNN_BUILD", ROOT / "build")).resolve()
FORK_SERVER = BUILD / "lib/libfrcnn_fork_server.so"
# So that no worker is left with one of them at the end.
LONGEST_FILES = ["recipes", "distributed", "parity", "mock_gpu", "runs", "export", "install"]


def pytest_configure():
    """A program inherits an ignored signal, as under `nohup` or in the background, but not a handler."""
    for number in (signal.SIGHUP, signal.SIGINT, signal.SIGTERM):
        if signal.getsignal(number) == signal.SIG_IGN:
            signal.signal(number, lambda *_: None)


def pytest_collection_modifyitems(items):
    places = {f"test_{name}": place for place, name in enumerate(LONGEST_FILES)}
    items.sort(key=lambda item: places.get(item.path.stem, len(places)))


class Program:
    path = BUILD / "bin" / "frcnn"

    def __init__(self, server):
        self.server = server

    def __call__(self, *arguments, status=0, **options):
        command = [self.path, *map(str, arguments)]
        if self.server and self.server.can_run(command, **options):
            done = self.server.run(command, timeout=900, **options)
        else:
            done = subprocess.run(command, capture_output=True, text=True, timeout=900, **options)
        assert status in (None, done.returncode), f"exit status {done.returncode}\n{done.stderr}"
        return done

    def json(self, *arguments, **options):
        return json.loads(self(*arguments, "--json", **options).stdout)

    def refuses(self, *arguments, naming, **options):
        """Expects exit status 2 and a short error that holds each of the words in `naming`."""
        message = self(*arguments, status=2, **options).stderr.partition("error: ")[2]
        assert 1 <= len(message.splitlines()) <= 2, message
        for word in naming:
            assert str(word) in message


@pytest.fixture(scope="session")
def frcnn():
    server = ForkServer(Program.path, FORK_SERVER) if FORK_SERVER.exists() else None
    yield Program(server)
    if server:
        server.close()


@pytest.fixture(scope="session")
def root():
    return ROOT


@pytest.fixture(scope="session")
def build():
    return BUILD


@pytest.fixture(scope="session")
def test_data():
    if not os.environ.get("FRCNN_TEST_DATA"):
        pytest.skip("FRCNN_TEST_DATA is not set")
    return Path(os.environ["FRCNN_TEST_DATA"]).resolve()


@pytest.fixture(scope="session")
def made_once(tmp_path_factory):
    """Gives the folder that `make` has filled for the first worker that asked for it."""
    base = tmp_path_factory.getbasetemp()
    base = base.parent if "PYTEST_XDIST_WORKER" in os.environ else base

    def get(name, make):
        (base / name).mkdir(exist_ok=True)
        folder, mark = base / name / "contents", base / name / "made"
        with (base / name / "lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not mark.exists():
                shutil.rmtree(folder, ignore_errors=True)
                make(folder)
                mark.touch()
        return folder

    return get


@pytest.fixture(scope="session")
def shapes(frcnn, made_once):
    """A generated dataset, which tests must leave unchanged."""
    return made_once("shapes", lambda folder: frcnn("synth", folder, "--images", 120))


@pytest.fixture(scope="session")
def trained_run(frcnn, shapes, made_once):
    """The folder of a `tiny` run that has learnt `shapes`, which tests must leave unchanged."""
    return made_once(
        "trained", lambda out: frcnn("train", "tiny", "--data", shapes, "--out", out, "--device", "cpu")
    )


@pytest.fixture(scope="session")
def mask_run(frcnn, shapes, made_once):
    """Likewise with masks."""
    call = [
        "train",
        "tiny",
        "model.masks=true",
        "train.validate_every=300",
        "--data",
        shapes,
        "--device",
        "cpu",
    ]
    return made_once("masks", lambda out: frcnn(*call, "--out", out))


@pytest.fixture(scope="session")
def pose_run(frcnn, shapes, made_once):
    """Likewise with masks and keypoints together."""
    call = ["train", "tiny", "model.masks=true", "model.keypoints=true", "train.validate_every=300"]
    return made_once("poses", lambda out: frcnn(*call, "--data", shapes, "--device", "cpu", "--out", out))


@pytest.fixture(scope="session")
def bars(frcnn, made_once):
    """A generated dataset of slanted rows, which tests must leave unchanged."""
    return made_once("bars", lambda folder: frcnn("synth", folder, "--images", 120, "--rotated"))


@pytest.fixture(scope="session")
def rotated_run(frcnn, bars, made_once):
    """The folder of a `tiny` run that has learnt `bars`, which tests must leave unchanged."""
    call = ["train", "tiny", "model.rotated=true", "train.steps=600", "train.validate_every=600"]
    return made_once("rotated", lambda out: frcnn(*call, "--data", bars, "--device", "cpu", "--out", out))


@pytest.fixture
def example(root, monkeypatch):
    monkeypatch.syspath_prepend(root / "examples/python")
    return importlib.import_module("detect_onnx")
