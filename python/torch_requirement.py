"""Gives the wheel its requirement of torch: exactly the release that it is built against."""

from collections.abc import Mapping
from importlib.metadata import version


def dynamic_metadata(settings: Mapping[str, object], project: Mapping[str, object]) -> dict[str, list[str]]:
    return {"dependencies": ["numpy>=1.23", f"torch=={version('torch')}"]}
