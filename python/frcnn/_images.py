"""The kinds of image that `predict` takes."""

import os
import sys
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from frcnn import _native
from frcnn._errors import InputError

if TYPE_CHECKING:
    import PIL.Image

Image: TypeAlias = "str | os.PathLike[str] | NDArray[np.uint8] | PIL.Image.Image"


def pixels_of_pil(image: Any) -> NDArray[np.uint8]:
    """Upright, as a file is read."""
    from PIL import ImageOps

    if image.mode.startswith(("I", "F")):  # Pillow would clip the values at 255.
        raise InputError(f"a PIL image of mode {image.mode} has more than 8 bits; give its file's path")
    return np.asarray(ImageOps.exif_transpose(image).convert("RGB"))


def native_image(image: Image, owners: list[object]) -> _native.Image:
    """It points into `image`, or into a copy that is added to `owners`."""
    if isinstance(image, str | os.PathLike):
        return _native.Image(path=_native.c_string(image))
    if "PIL.Image" in sys.modules and isinstance(image, sys.modules["PIL.Image"].Image):
        image = pixels_of_pil(image)
    if not isinstance(image, np.ndarray):
        raise InputError(
            f"an image is a {type(image).__name__}, but must be a path, a PIL image or a NumPy array. "
            "Give several as a list"
        )
    if image.dtype != np.uint8:
        raise InputError(f"an array's type is {image.dtype}, but must be uint8, from 0 to 255")
    if image.ndim != 3 or image.shape[2] != 3 or image.size == 0:
        raise InputError(f"an array's shape is {image.shape}, but must be (height, width, 3), in RGB")
    pixels = np.ascontiguousarray(image)
    owners.append(pixels)
    return _native.Image(None, pixels.ctypes.data, *pixels.shape[:2])
