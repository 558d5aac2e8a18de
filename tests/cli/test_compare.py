"""`frcnn compare`, and the version that a run records."""

import json
import re
import shutil

import pytest
from test_formats import FORMATS, write_run


def test_it_shows_the_keys_that_differ_beside_scores_and_times(frcnn, trained_run, shapes, tmp_path):
    short = tmp_path / "short"
    summary = frcnn.json("train", "tiny", "train.steps=5", "train.lr=0.01", "--data", shapes, "--out", short)
    result = frcnn.json("compare", trained_run, short)
    assert result["keys"] == ["train.steps", "train.lr"]
    first, second = result["runs"]
    assert second["config"] == {"train.steps": 5, "train.lr": 0.01}
    assert (first["steps"], second["steps"], second["best"]["step"]) == (600, 5, summary["best"]["step"])
    assert first["best"]["AP"] == frcnn.json("info", trained_run / "best.safetensors")["best_AP"]
    version = frcnn("--version").stdout.split()[1]
    assert first["version"] == version == frcnn.json("info", short / "last.safetensors")["version"]

    lines = frcnn("compare", trained_run, short).stdout.splitlines()
    rows = {cells[0]: cells[1:] for cells in (re.split(r"  +", line) for line in lines[1:])}
    assert rows["train.lr"] == ["0.002", "0.01"] and rows["AP"][0] == f"{100 * first['best']['AP']:.1f}"
    assert lines[0].index(str(short)) == lines[-1].index("0.01")
    assert "The configs are the same" in frcnn("compare", short, short).stdout


def test_a_pause_is_no_training_time_and_a_run_need_not_have_ended(frcnn, trained_run, tmp_path):
    shutil.copy(trained_run / "config.yaml", tmp_path)
    rows = [(20, 100, 8), (40, 90_000, 4)]
    lines = [json.dumps({"kind": "train", "step": n, "time": t, "images_per_s": rate}) for n, t, rate in rows]
    (tmp_path / "metrics.jsonl").write_text("\n".join(lines) + '\n{"kind":"tr')
    [run] = frcnn.json("compare", tmp_path)["runs"]
    assert (run["train_seconds"], run["steps"], run["best"], run["version"]) == (
        80 / 8 + 80 / 4,
        40,
        None,
        None,
    )
    assert "0m30s" in frcnn("compare", tmp_path).stdout


@pytest.mark.parametrize("path", FORMATS, ids=lambda path: path.stem)
def test_it_opens_released_runs(frcnn, trained_run, tmp_path, path):
    write_run(tmp_path / "old", json.loads(path.read_text()))
    result = frcnn.json("compare", tmp_path / "old", trained_run)
    assert result["runs"][0]["version"] is None and "data.path" in result["keys"]


def test_what_is_no_run_is_refused(frcnn, trained_run, shapes):
    for wrong in (shapes, trained_run / "best.safetensors", "absent"):
        frcnn.refuses("compare", trained_run, wrong, naming=[wrong, "config.yaml"])
