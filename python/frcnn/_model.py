"""A trained detector."""

import functools
import os
import weakref
from ctypes import c_char_p, c_double, c_void_p
from pathlib import Path
from typing import Any, overload

import numpy as np

from frcnn import _native
from frcnn._detections import Detections
from frcnn._errors import InputError
from frcnn._images import Image, native_image
from frcnn._program import Overrides, StrPath, override_words, run, run_for_json

IMAGES_PER_CALL = 8  # They fill a batch on a GPU. Between calls Python can see a Ctrl-C.


def stamp_of(name: str) -> tuple[int, int] | None:
    return (os.stat(name).st_mtime_ns, os.stat(name).st_size) if os.path.exists(name) else None


class Model:
    """A checkpoint or a safetensors export, its URL or Hugging Face id, "coco" or "coco-masks".

    Threads may share it.
    """

    def __init__(
        self,
        model: StrPath,
        device: str = "auto",
        *,
        min_score: float | None = None,
        overrides: Overrides | None = None,
    ) -> None:
        self._name = os.path.abspath(model) if os.path.exists(model) else os.fspath(model)
        self._device, self._min_score, self._overrides = device, min_score, dict(overrides or {})
        self._stamp = stamp_of(self._name)
        if self._stamp is None:
            run("info", [self._name])  # It downloads with progress, and can be interrupted.
        words = [*map(_native.c_string, override_words(overrides)), None]
        self._handle = c_void_p()
        self._description: dict[str, Any] = _native.call(
            "frcnn_open",
            _native.c_string(self._name),
            _native.c_string(str(device)),
            None if min_score is None else c_double(min_score),
            (c_char_p * len(words))(*words),
            self._handle,
        )
        # At exit, another thread may still be predicting.
        weakref.finalize(self, _native.library().frcnn_close, self._handle).atexit = False

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy, as for another process, reads the file again."""
        reopen = functools.partial(Model, min_score=self._min_score, overrides=self._overrides)
        return reopen, (self._unchanged_name(), self._device)

    @property
    def classes(self) -> list[str]:
        return list(self._description["classes"])

    @property
    def keypoint_names(self) -> list[str]:
        """Empty for a model without keypoints."""
        return list(self._description["keypoints"])

    @property
    def min_score(self) -> float:
        """The lowest score that `predict` gives."""
        return float(self._description["min_score"])

    @overload
    def predict(self, image: list[Any] | tuple[Any, ...]) -> list[Detections]: ...
    @overload
    def predict(self, image: Image) -> Detections: ...
    def predict(self, image: "Image | list[Any] | tuple[Any, ...]") -> Detections | list[Detections]:
        """Takes a path, a PIL image or uint8 RGB of shape (height, width, 3). A list gives a list."""
        images = image if isinstance(image, list | tuple) else [image]
        found = []
        for start in range(0, len(images), IMAGES_PER_CALL):
            part = images[start : start + IMAGES_PER_CALL]
            owners: list[object] = []
            natives = (_native.Image * len(part))(*(native_image(one, owners) for one in part))
            replies = _native.call("frcnn_predict", self._handle, natives, len(part))
            for one, arrays in zip(part, replies, strict=True):
                source = os.path.abspath(one) if isinstance(one, str | os.PathLike) else one
                found.append(Detections(**arrays, _image=source, _model=self._description))
        return found if images is image else found[0]

    def evaluate(
        self,
        data: StrPath | list[StrPath] | None = None,
        split: str | None = None,
        *,
        overrides: Overrides | None = None,
        report: StrPath | None = None,
        save_results: StrPath | None = None,
    ) -> dict[str, Any]:
        """The metrics of `frcnn eval --json`, by default on the validation split of the training data."""
        return run_for_json(
            "eval",
            [self._unchanged_name(), *override_words(self._overrides), *override_words(overrides)],
            data=data,
            split=split,
            device=self._device,
            min_score=self._min_score,
            report=report,
            save_results=save_results,
        )

    def export(
        self,
        out: StrPath,
        *,
        format: str | None = None,
        size: tuple[int, int] | None = None,
        batch: int | None = None,
        fp16: bool = False,
    ) -> Path:
        """`frcnn export`. The format follows the file's extension, and `size` is the height and the width."""
        run(
            "export",
            [self._unchanged_name(), *override_words(self._overrides)],
            out=out,
            format=format,
            min_score=self._min_score,
            size=None if size is None else "x".join(map(str, np.ravel(size))),
            batch=batch,
            fp16=fp16,
        )
        return Path(out)

    def _unchanged_name(self) -> str:
        if stamp_of(self._name) != self._stamp:
            raise InputError(f"{self._name}: has changed since this Model read it; open it again")
        return self._name
