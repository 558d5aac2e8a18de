"""What the installed wheel holds, and the examples that use it."""

import re
import subprocess
import sys
from importlib import metadata
from pathlib import Path

import cv2
import frcnn as package
import nbclient
import nbformat
import numpy as np
import pytest

FOLDER = Path(package.__file__).parent
is_bundled = pytest.mark.skipif(
    not (FOLDER / "fonts").exists(), reason="a build from conda's packages bundles nothing"
)


def dynamic_section(library, entry):
    return re.findall(
        rf"\({entry}\).*\[(.*)\]", subprocess.check_output(["readelf", "-d", library], text=True)
    )


@is_bundled
def test_it_needs_only_torch_and_the_c_and_cpp_runtimes():
    libraries = {file.name: file for file in FOLDER.glob("lib/*")}
    outside = {
        name: {need.partition(".")[0] for need in dynamic_section(file, "NEEDED") if need not in libraries}
        - {"ld-linux-x86-64", "libc", "libm", "libresolv", "libgcc_s", "libstdc++"}
        for name, file in libraries.items()
    }
    assert outside.pop("libfrcnn_heif.so") == {"libheif"}
    assert all(name.startswith(("libav", "libsw")) for name in outside.pop("libfrcnn_ffmpeg.so"))
    of_torch = ("libtorch", "libc10", "libgomp", "libcudart", "libnccl", "libnvrtc")
    assert all(name.startswith(of_torch) for name in outside.pop("libfrcnn_python.so"))
    assert len(outside) > 20 and not any(outside.values())
    assert all(set(dynamic_section(file, "R(?:UN)?PATH")) <= {"$ORIGIN"} for file in libraries.values())
    assert "manylinux" in metadata.distribution("frcnn").read_text("WHEEL")


@is_bundled
def test_each_bundled_library_has_its_licence():
    distribution = metadata.distribution("frcnn")
    rows = [line.split() for line in distribution.read_text("licenses/bundled/SOURCES.txt").splitlines()[2:]]
    unlisted = {file.name for file in FOLDER.glob("lib/*")} - {name for name, _, _ in rows}
    assert {re.match(r"lib[a-z]+", name)[0] for name in unlisted} == {"libfrcnn", "libjbig"}
    assert all(distribution.read_text(f"licenses/bundled/{licence}") for _, _, licence in rows)
    assert b"this build has no JBIG decoder" in next(FOLDER.glob("lib/libjbig*")).read_bytes()


def test_only_the_c_interface_is_exported():
    listing = subprocess.check_output(
        ["nm", "-D", "--defined-only", FOLDER / "lib/libfrcnn_python.so"], text=True
    )
    names = [line.split()[-1] for line in listing.splitlines()]
    assert "frcnn_main" in names and all(name.startswith("frcnn_") for name in names)


def test_the_command_reads_videos_with_the_systems_ffmpeg(frcnn, trained_run, crossing, tmp_path):
    call = ["predict", trained_run / "best.safetensors", crossing, "--every", "10"]
    done = subprocess.run(
        [Path(sys.executable).with_name("frcnn"), *call, "--draw", tmp_path], capture_output=True, text=True
    )
    assert (done.returncode, done.stdout) == (0, frcnn(*call).stdout)


@pytest.fixture(scope="module")
def crossing(tmp_path_factory):
    """A rectangle moves right across the middle, and a ring moves left."""
    path = tmp_path_factory.mktemp("video") / "crossing.mp4"
    writer = cv2.VideoWriter(str(path), cv2.VideoWriter_fourcc(*"mp4v"), 25, (192, 128))
    for shift in range(0, 132, 3):
        frame = np.full((128, 192, 3), 50, np.uint8)
        cv2.rectangle(frame, (10 + shift, 10), (50 + shift, 50), (240, 200, 90), cv2.FILLED)
        cv2.circle(frame, (162 - shift, 95), 16, (90, 240, 200), 10)
        writer.write(frame)
    writer.release()
    return path


def test_the_tracking_example_counts_each_crossing(root, trained_run, crossing, tmp_path):
    example = [sys.executable, root / "examples/python/count_crossings.py", trained_run / "best.safetensors"]
    line = ["--line", "96", "0", "96", "128"]
    counts = subprocess.check_output([*example, crossing, *line], cwd=tmp_path, text=True)
    assert counts.splitlines() == ["rectangle: 1 in, 0 out", "ring: 0 in, 1 out", "triangle: 0 in, 0 out"]
    assert cv2.VideoCapture(str(tmp_path / "counted.mp4")).get(cv2.CAP_PROP_FRAME_COUNT) == 44


def test_the_notebook_goes_from_a_dataset_to_onnx(root, shapes, tmp_path):
    notebook = nbformat.read(root / "examples/python/train_and_deploy.ipynb", 4)
    [parameters] = [cell for cell in notebook.cells if "parameters" in cell.metadata.get("tags", [])]
    parameters.source = f"DATA, CONFIG, OVERRIDES = {str(shapes)!r}, 'tiny', {{'train.steps': 150}}"
    nbclient.NotebookClient(notebook, timeout=600).execute(cwd=tmp_path)

    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    assert any("image/jpeg" in output.get("data", {}) for output in outputs)
    text = "".join(output.get("text", "") for output in outputs)
    assert "\r[" in text and "150/150" in text and "\x1b" not in text
    assert re.search(r"ONNX Runtime finds ([1-9]\d*) objects, and frcnn \1\n", text)
