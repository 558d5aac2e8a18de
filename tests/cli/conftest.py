"""Fixtures that run the built program as a user would."""

import json
import os
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("FRCNN_BUILD", ROOT / "build")).resolve()


class Program:
    path = BUILD / "bin" / "frcnn"

    def __call__(self, *arguments, status=0, **options):
        done = subprocess.run(
            [self.path, *map(str, arguments)], capture_output=True, text=True, timeout=900, **options
        )
        assert done.returncode == status, f"exit status {done.returncode}\n{done.stderr}"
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
    return Program()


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
def shapes(frcnn, tmp_path_factory):
    """A generated dataset, which tests must leave unchanged."""
    folder = tmp_path_factory.mktemp("shapes") / "data"
    frcnn("synth", folder, "--images", 120)
    return folder


@pytest.fixture(scope="session")
def trained_run(frcnn, shapes, tmp_path_factory):
    """The folder of a `tiny` run that has learnt `shapes`, which tests must leave unchanged."""
    folder = tmp_path_factory.mktemp("trained") / "run"
    frcnn("train", "tiny", "--data", shapes, "--out", folder, "--device", "cpu")
    return folder
