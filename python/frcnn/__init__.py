"""Train, evaluate, run and export Faster R-CNN detectors."""

from frcnn._commands import Run, check, train
from frcnn._detections import Detections
from frcnn._errors import InputError, RunError
from frcnn._model import Model

__all__ = ["Detections", "InputError", "Model", "Run", "RunError", "check", "train"]
