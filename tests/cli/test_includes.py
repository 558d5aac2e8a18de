"""The layout of the sources: includes run one way, and most folders are free of torch."""

import functools
import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
DATA = "files dataset images video formats check loader bench"
DETECTION = (
    "network config device model heads io eval report dist infer predict train doctor deploy commands library"
)
# A folder may include itself and those before it.
ORDER = [
    "common",
    "ops",
    *(f"data/{name}" for name in DATA.split()),
    *(f"detection/{name}" for name in DETECTION.split()),
    "apps",
    "python/native",
]
FREE_OF_TORCH = [
    "common",
    "data",
    "ops/jobs",
    "ops/cuda",
    "ops/convolution",
    *(f"detection/{name}" for name in ["config", "network", "io", "eval", "report", "deploy"]),
]
SOURCES = sorted(
    path.relative_to(ROOT)
    for top in ("apps", "common", "data", "detection", "ops", "python")
    for path in (ROOT / top).rglob("*")
    if path.suffix in (".h", ".cpp", ".cu", ".cuh")
)


def includes(source):
    return [
        Path(name)
        for name in re.findall(r'^#include ["<](.*)[">]', (ROOT / source).read_text(), re.MULTILINE)
    ]


@functools.cache
def reached(source):
    direct = includes(source)
    return frozenset(direct).union(*(reached(name) for name in direct if (ROOT / name).is_file()))


def layer(source):
    folders = [folder for folder in ORDER if source.is_relative_to(folder)]
    assert folders, f"the folder of {source} has no place in ORDER"
    return ORDER.index(folders[-1])


def test_includes_run_one_way():
    pairs = [(source, name) for source in SOURCES for name in includes(source) if (ROOT / name).is_file()]
    assert len(pairs) > 500
    assert [pair for pair in pairs if layer(pair[1]) > layer(pair[0])] == []


def test_data_has_no_loose_sources():
    assert [source for source in SOURCES if source.parent == Path("data")] == []


@pytest.mark.parametrize("folder", FREE_OF_TORCH)
def test_a_folder_is_free_of_torch(folder):
    def sees_torch(source):
        return any(name.parts[0] in ("ATen", "c10", "torch") for name in reached(source))

    assert sees_torch(Path("detection/model/runner.h"))
    own = [source for source in SOURCES if source.is_relative_to(folder)]
    assert own and [source for source in own if sees_torch(source)] == []


@pytest.mark.parametrize("command", ["eval", "predict"])
def test_inference_includes_nothing_of_training(command):
    assert [
        name for name in reached(Path(f"apps/{command}.cpp")) if name.is_relative_to("detection/train")
    ] == []


def test_a_backbones_layers_are_named_in_its_file_alone():
    names = re.compile(r"\b(conv|bn|layer)(\d(?!_mask)|{})|downsample\.")
    naming = {str(source) for source in SOURCES if names.search((ROOT / source).read_text())}
    assert naming == {f"detection/network/backbones/{family}.cpp" for family in ("resnet", "convnext")}


def test_prefetches_go_through_the_functions_that_keep_them():
    using = [str(source) for source in SOURCES if "__builtin_prefetch" in (ROOT / source).read_text()]
    assert using == ["ops/cpu/machine.h"]
