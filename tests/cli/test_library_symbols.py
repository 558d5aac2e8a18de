"""The libraries leave the process alone: only the program in apps/ may end it or change its settings."""

import subprocess
from pathlib import Path

PROGRAM_ONLY = {
    *["exit", "_exit", "_Exit", "quick_exit", "abort", "raise", "kill", "fork", "vfork"],
    *["signal", "__sysv_signal", "sigaction", "mallopt", "setenv", "putenv", "unsetenv", "prctl", "dup2"],
    *["at::set_num_threads", "omp_set_num_threads", "cv::setNumThreads"],
}
WITH_THE_PROGRAM = "libfrcnn_python"  # which the Python package runs in a process of its own
TEST_SUPPORT = {"libfrcnn_test_support", "libfrcnn_fork_server", "libfrcnn_emulated_kernels"}


def forbidden_calls(file):
    listing = subprocess.run(["nm", "-u", "-C", file], capture_output=True, text=True, check=True).stdout
    rows = (line.split(maxsplit=1) for line in listing.splitlines())
    return PROGRAM_ONLY & {row[1].partition("@")[0].partition("(")[0] for row in rows if len(row) == 2}


def libraries(build):
    # A build folder keeps the archives of targets that are gone, so go by CMake's list of targets.
    targets = map(Path, (build / "CMakeFiles" / "TargetDirectories.txt").read_text().splitlines())
    files = [target.parents[1] / f"lib{target.stem}.a" for target in targets] + list(build.glob("lib/*.so"))
    return [file for file in files if file.exists() and file.stem not in {*TEST_SUPPORT, WITH_THE_PROGRAM}]


def test_no_library_ends_or_configures_the_process(build):
    files = libraries(build)
    names = {file.name for file in files}
    assert {"libfrcnn_common.a", "libfrcnn_dist.a", "libfrcnn_train.a", "libfrcnn.so"} <= names
    assert {file.name: calls for file in files if (calls := forbidden_calls(file))} == {}


def test_the_check_finds_these_calls_in_the_program(build):
    expected = {"_exit", "_Exit", "signal", "sigaction", "mallopt", "setenv", "fork", "kill", "prctl"}
    assert forbidden_calls(build / "bin" / "frcnn") >= expected | {"at::set_num_threads", "cv::setNumThreads"}


def test_the_shared_library_needs_no_mpi(build):
    needed = subprocess.run(
        ["ldd", build / "lib" / "libfrcnn.so"], capture_output=True, text=True, check=True
    )
    assert "libtorch_cpu" in needed.stdout and "libmpi" not in needed.stdout
