"""The commands that need no model."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from frcnn._errors import RunError
from frcnn._program import Overrides, StrPath, override_words, run_for_json


@dataclass(frozen=True)
class Run:
    """A finished training run."""

    folder: Path
    best: Path  # the model with the highest validation AP
    best_ap: float  # from 0 to 1
    steps: int


def train(
    config: StrPath | None = None,
    data: StrPath | Sequence[StrPath] | None = None,
    out: StrPath | None = None,
    overrides: Overrides | None = None,
    *,
    resume: bool = False,
    device: str = "auto",
    gpus: int | None = None,
) -> Run:
    """`frcnn train`. Ctrl-C saves the run and raises KeyboardInterrupt; `resume=True` continues it."""
    arguments = [*([] if config is None else [config]), *override_words(overrides)]
    result = run_for_json("train", arguments, data=data, out=out, resume=resume, device=device, gpus=gpus)
    folder, best = Path(result["run"]).absolute(), result["best"]
    if best is None:
        raise RunError(f"{folder}: the run has ended, but has no best model")
    return Run(folder, Path(best["model"]).absolute(), best["AP"], result["steps"])


def check(
    data: StrPath | Sequence[StrPath],
    overrides: Overrides | None = None,
    *,
    config: StrPath | None = None,
    draw: StrPath | None = None,
) -> dict[str, Any]:
    """The report of `frcnn check --json`."""
    return run_for_json("check", override_words(overrides), data=data, config=config, draw=draw)
