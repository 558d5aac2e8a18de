"""The CPack archive, unpacked somewhere else, and the examples that use it."""

import json
import re
import shutil
import subprocess
import sys

import pytest
from PIL import Image


@pytest.fixture(scope="module")
def prefix(build, tmp_path_factory):
    folder = tmp_path_factory.mktemp("install")
    try:
        subprocess.run(
            ["cpack", "--config", build / "CPackConfig.cmake", "-B", folder / "packed"], check=True
        )
        shutil.rmtree(folder / "packed/_CPack_Packages")
        (archive,) = (folder / "packed").glob("frcnn-*.tar.zst")
        subprocess.run(["cmake", "-E", "tar", "xf", archive], cwd=folder, check=True)
        yield (folder / archive.name.removesuffix(".tar.zst")).rename(folder / "moved here")
    finally:
        shutil.rmtree(folder)


def test_it_trains_evaluates_predicts_and_exports_with_its_own_libraries(root, prefix):
    subprocess.run([root / "tools/check_install.sh", prefix], check=True)


def test_a_cuda_build_loads_the_builtins_that_nvrtc_cannot_find_without_a_toolkit(prefix):
    libraries = subprocess.check_output(["ldd", prefix / "bin/frcnn"], text=True)
    if "libtorch_cuda" not in libraries:
        pytest.skip("the build is CPU-only")
    assert f"libnvrtc-builtins.so.13.0 => {prefix}/" in libraries


def test_nothing_in_it_leads_back_to_the_checkout(root, build, prefix):
    assert not [
        path for path in prefix.rglob("*") if path.is_symlink() and prefix not in path.resolve().parents
    ]
    texts = [path.read_text() for path in (prefix / "lib/cmake/frcnn").iterdir()]
    for binary in ("bin/frcnn", "lib/libfrcnn.so", "lib/libfrcnn_ops.so"):
        texts.append(subprocess.check_output(["readelf", "--dynamic", prefix / binary], text=True))
    assert not [text for text in texts if f"{root}/" in text or f"{build}/" in text or ".venv" in text]


def test_the_cpp_example_prints_the_detections_of_predict(frcnn, prefix, trained_run, shapes, tmp_path):
    source = prefix / "share/frcnn/examples/cpp"
    subprocess.run(["cmake", "-S", source, "-B", tmp_path, f"-DCMAKE_PREFIX_PATH={prefix}"], check=True)
    subprocess.run(["cmake", "--build", tmp_path], check=True)
    model = trained_run / "best.safetensors"
    image = tmp_path / "photo.avif"  # whose decoder the library has to find beside itself
    Image.open(min(shapes.rglob("*.jpg"))).save(image)
    lines = subprocess.check_output([tmp_path / "detect", model, image], text=True).splitlines()
    expected = frcnn.json("predict", model, image)[0]["detections"]
    assert expected
    for line, detection in zip(lines, expected, strict=True):
        *numbers, name = line.split(maxsplit=5)
        assert list(map(float, numbers)) == pytest.approx([detection["score"], *detection["box"]], abs=0.01)
        assert name == detection["label"]


def test_the_documented_program_trains_and_evaluates_as_the_commands_do(frcnn, prefix, shapes, tmp_path):
    page = (prefix / "share/frcnn/docs/library.md").read_text()
    (cmake,) = re.findall(r"```cmake\n(.*?)```", page, re.DOTALL)
    (program,) = re.findall(r"```cpp\n(#include <frcnn/training.h>.*?)```", page, re.DOTALL)
    (tmp_path / "main.cpp").write_text(program)
    (tmp_path / "CMakeLists.txt").write_text(
        "cmake_minimum_required(VERSION 3.16)\nproject(host CXX)\nadd_executable(my_program main.cpp)\n"
        + cmake
    )
    (tmp_path / "shapes").symlink_to(shapes)
    subprocess.run(["cmake", "-B", "build", f"-DCMAKE_PREFIX_PATH={prefix}"], cwd=tmp_path, check=True)
    subprocess.run(["cmake", "--build", "build"], cwd=tmp_path, check=True)
    printed = subprocess.check_output(["build/my_program"], cwd=tmp_path)
    model = tmp_path / "runs/shapes/last.safetensors"
    assert frcnn.json("info", model)["step"] == 20
    assert json.loads(printed) == frcnn.json("eval", model, "--split", "test")


def test_the_library_exports_only_what_its_headers_declare(prefix):
    symbols = subprocess.check_output(
        ["nm", "--dynamic", "--defined-only", "--demangle", prefix / "lib/libfrcnn.so"], text=True
    )
    names = {re.match(r"\w+ \w (\w+(::\w+)?)", line)[1] for line in symbols.splitlines()}
    assert names == {"frcnn::Predictor", "frcnn::train", "frcnn::evaluate"}


def test_the_pytorch_example_pools_and_differentiates(prefix):
    command = [
        sys.executable,
        prefix / "share/frcnn/examples/python/roi_align.py",
        prefix / "lib/libfrcnn_ops.so",
    ]
    assert subprocess.check_output(command, text=True) == f"[1, 8, 7, 7] {8 * 7 * 7}\n"
