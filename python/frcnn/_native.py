"""The C interface of python/native/c_api.h. ctypes releases the GIL for each call."""

import ctypes
import functools
import json
import os
import sys
from ctypes import POINTER, c_bool, c_char_p, c_double, c_int, c_int64, c_size_t, c_void_p
from typing import Any

import numpy as np

from frcnn._errors import InputError, RunError, error_of
from frcnn._installation import libraries


class Image(ctypes.Structure):
    _fields_ = (("path", c_char_p), ("pixels", c_void_p), ("height", c_int64), ("width", c_int64))


class Masks(ctypes.Structure):
    _fields_ = (
        ("runs", c_void_p),
        ("run_counts", c_void_p),
        ("pixels", c_void_p),
        ("height", c_int64),
        ("width", c_int64),
    )


class Points(ctypes.Structure):
    _fields_ = (("keypoints", c_void_p), ("keypoint_count", c_int64), ("corners", c_void_p))


class Reply(ctypes.Structure):
    _fields_ = (
        ("status", c_int),
        ("text", c_char_p),
        ("log", c_char_p),
        ("data", c_void_p),
        ("data_bytes", c_size_t),
    )


@functools.cache
def library() -> ctypes.CDLL:
    try:
        *_, ours = [ctypes.CDLL(path) for path in libraries()]
    except OSError as error:
        raise RunError(str(error)) from None
    reply, images, masks = POINTER(Reply), POINTER(Image), POINTER(Masks)
    signatures: dict[str, list[Any]] = {
        "frcnn_open": [reply, c_char_p, c_char_p, POINTER(c_double), POINTER(c_char_p), POINTER(c_void_p)],
        "frcnn_close": [None, c_void_p],
        "frcnn_predict": [reply, c_void_p, images, c_size_t],
        "frcnn_draw": [
            reply,
            c_char_p,
            images,
            c_void_p,
            c_void_p,
            c_void_p,
            masks,
            POINTER(Points),
            c_size_t,
            c_bool,
        ],
        "frcnn_fill_masks": [None, masks, c_size_t, c_void_p],
        "frcnn_free": [None, reply],
        "frcnn_use_one_thread": [None],
    }
    for name, (result, *arguments) in signatures.items():
        function = getattr(ours, name)
        function.restype, function.argtypes = result, arguments
    os.register_at_fork(after_in_child=ours.frcnn_use_one_thread)
    return ours


def c_string(text: str | os.PathLike[str]) -> bytes:
    encoded = os.fsencode(text)
    if b"\0" in encoded:
        raise InputError(f"{text!r} holds a null character")
    return encoded


def call(name: str, *arguments: object) -> Any:
    """The reply's JSON, with NumPy arrays in their places."""
    pointer = getattr(library(), name)(*arguments)
    try:
        reply = pointer.contents
        if reply.log:
            print(reply.log.decode(), end="", file=sys.stderr)
        text = reply.text.decode(errors="replace")
        if reply.status:
            raise error_of(reply.status, text)
        data = bytearray(reply.data_bytes)
        ctypes.memmove((ctypes.c_char * len(data)).from_buffer(data), reply.data, len(data))
    finally:
        library().frcnn_free(pointer)
    return json.loads(text, object_hook=lambda it: np.ndarray(buffer=data, **it) if "dtype" in it else it)
