"""The host's side of the GPU path, on a mock of CUDA that runs no kernel and reports what CUDA forbids."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

# Ahead of the mock, it prints each math mode and compute type that cuBLAS is given.
CUBLAS_SPY = """
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
int cublasSetMathMode(void* handle, int mode) {
  printf("math mode %d, override %s\\n", mode, getenv("NVIDIA_TF32_OVERRIDE"));
  return ((int (*)(void*, int))dlsym(RTLD_NEXT, __func__))(handle, mode);
}
int cublasLtMatmulDescCreate(void* result, int compute, int scale) {
  printf("compute type %d\\n", compute);
  return ((int (*)(void*, int, int))dlsym(RTLD_NEXT, __func__))(result, compute, scale);
}
"""
LARGE = ["r50_fpn", "model.weights=none", "train.validation_loss_images=2"]


class Outcome:
    def __init__(self, done, counts):
        self.output = done.stdout + done.stderr
        self.counts = [file.read_text() for file in sorted(counts.glob("*.counts"))]

    def total(self, what):
        """Of each process's summary."""
        return [int(number) for number in re.findall(rf"mock cuda: .*?(\d+) {what}", self.output)]


def copy_kernels(counts):
    """Of a captured step. The unrolled one casts contiguous values, and the plain one copies by strides."""
    return set(re.findall(r"\d+  (\w*elementwise_kernel)<.*direct_copy", counts.partition("graph 1:")[2]))


@pytest.fixture
def mock(frcnn, root, tmp_path):
    runner = os.environ.get("FRCNN_MOCK_CUDA")
    if not runner:
        pytest.skip("FRCNN_MOCK_CUDA is not set")
    if b"libc10_cuda" not in frcnn.path.read_bytes():
        pytest.skip("the build has no CUDA")
    calls = []

    def run(*arguments, status=0, program=frcnn.path, check="0", **settings):
        calls.append(tmp_path / f"counts{len(calls)}")
        variables = {f"MOCK_CUDA_{name.upper()}": str(value) for name, value in settings.items()}
        variables |= {"MOCK_CUDA_OUT": str(calls[-1]), "FRCNN_SELF_CHECK": check}
        variables.setdefault("MOCK_CUDA_BUILD", str(Path.home() / ".cache/mock-cuda"))
        done = subprocess.run(
            [runner, program, *map(str, arguments)],
            capture_output=True,
            text=True,
            timeout=600,
            cwd=root,
            env=os.environ | variables | {"XDG_CACHE_HOME": str(tmp_path / "cache")},
        )
        assert done.returncode == status, done.stdout + done.stderr
        return Outcome(done, calls[-1])

    return run


@pytest.fixture
def tiny(shapes, tmp_path):
    return lambda name, *more: [
        "train",
        "tiny",
        "train.steps=12",
        *more,
        "--data",
        shapes,
        "--out",
        tmp_path / name,
    ]


def test_a_run_trains_resumes_evaluates_and_predicts(mock, tiny, shapes, tmp_path):
    assert "on cuda:0 in bfloat16" in mock(*tiny("run")).output
    assert (
        "step 12 of 20" in mock(*tiny("run", "train.steps=20", "gpu.blocked_stem=false"), "--resume").output
    )
    model = tmp_path / "run/best.safetensors"
    assert "AP50" in mock("eval", model).output
    assert "0 detections" in mock("predict", model, next(shapes.rglob("*.jpg"))).output


def test_a_new_head_is_captured(mock, tiny, build, tmp_path):
    toy = build / "bin/frcnn_with_toy_head"
    assert mock(*tiny("run"), program=toy).total("replays") == [12]
    assert (
        mock("eval", tmp_path / "run/last.safetensors", "--split", "train", program=toy).total("replays")[0]
        > 0
    )


@pytest.mark.parametrize("config", [["tiny", "model.head_norm=batch"], ["small", "model.weights=none"]])
def test_a_step_with_masks_is_one_graph(mock, shapes, tmp_path, config):
    keys = ["model.masks=true", "train.steps=12"]
    assert mock("train", *config, *keys, "--data", shapes, "--out", tmp_path / "run").total("replays") == [12]
    assert mock("eval", tmp_path / "run/last.safetensors", "--split", "train").total("replays")[0] > 0


@pytest.mark.parametrize("config", [["tiny", "model.masks=true"], ["small", "model.weights=none"]])
def test_a_step_with_keypoints_and_rotated_boxes_is_one_graph(mock, shapes, tmp_path, config):
    keys = ["model.keypoints=true", "model.rotated=true", "train.steps=12"]
    assert mock("train", *config, *keys, "--data", shapes, "--out", tmp_path / "run").total("replays") == [12]
    assert mock("eval", tmp_path / "run/last.safetensors", "--split", "train").total("replays")[0] > 0


def test_a_run_is_fitted_to_its_minutes(mock, shapes, tmp_path):
    keys = ["train.minutes=0.1", "model.masks=true", "augment.copy_paste=0.5", "augment.mosaic=0.5"]
    outcome = mock("train", "tiny", *keys, "--data", shapes, "--out", tmp_path / "run")
    (steps,) = re.findall(r"makes train.steps=(\d+)", outcome.output)
    assert outcome.total("replays")[0] >= int(steps) + 3


def test_inference_with_detectron2s_conventions_is_captured(mock, shapes, tmp_path):
    keys = [
        "model.keypoints=true",
        "model.box_stages=3",
        "model.backbone=resnet50",
        "model.stride_in_1x1=true",
    ]
    keys += [
        "input.resampling=antialiased",
        "test.keypoint_decoding=bicubic",
        "test.cascade_scores=probabilities",
    ]
    mock("train", "tiny", *keys, "train.steps=2", "--data", shapes, "--out", tmp_path / "run")
    assert mock("eval", tmp_path / "run/last.safetensors", "--split", "train").total("replays")[0] > 0


def test_a_cascade_on_a_convnext_is_captured(mock, shapes, tmp_path):
    keys = ["model.weights=none", "model.stochastic_depth=0.1", "train.steps=12"]
    assert mock("train", "small", *keys, "--data", shapes, "--out", tmp_path / "run").total("replays") == [12]
    assert mock("eval", tmp_path / "run/last.safetensors", "--split", "train").total("replays")[0] > 0


def test_inference_batches_equal_canvases_as_far_as_memory_allows(mock, frcnn, trained_run, shapes, tmp_path):
    folder = tmp_path / "images"
    folder.mkdir()
    for index in range(40):
        shutil.copy(min(shapes.rglob("*.jpg")), folder / f"{index}.jpg")
    model = trained_run / "best.safetensors"
    # Of five batches, the first runs before its shape is known to recur.
    assert mock("predict", model, folder).total("replays") == [4]

    large = tmp_path / "large.safetensors"
    frcnn("export", model, "input.short_side=4000", "input.max_side=4000", "--out", large)
    output = mock("predict", large, folder, megabytes=2048).output
    assert "do not fit the memory at once" in output and output.count("0 detections") == 40


def test_a_gpu_that_computes_nothing_is_refused(mock, tiny, trained_run, shapes, tmp_path):
    assert re.search(r"ROIAlign +FAILED", mock("doctor", status=1).output)
    model = trained_run / "best.safetensors"
    image = next(shapes.rglob("*.jpg"))
    for call in (tiny("run"), ["eval", model], ["predict", model, image], ["bench", "infer", "tiny"]):
        output = mock(*call, check="", status=1).output
        assert "fails the check 'input images'" in output and "FRCNN_SELF_CHECK=0" in output
    assert not (tmp_path / "run").exists() and not (tmp_path / "cache").exists()


def test_a_predictor_refuses_a_gpu_that_computes_nothing(mock, build):
    only = "--gtest_filter=PredictorTest.Threads*"
    output = mock(only, program=build / "bin/frcnn_io_tests", check="", status=1).output
    assert "fails the check 'input images'" in output


def test_cublas_gets_no_tf32_whatever_the_environment_says(mock, frcnn, monkeypatch, tmp_path):
    spy = tmp_path / "spy.so"
    subprocess.run(["cc", "-shared", "-fPIC", "-xc", "-", "-o", spy], input=CUBLAS_SPY, text=True, check=True)
    monkeypatch.setenv("TORCH_ALLOW_TF32_CUBLAS_OVERRIDE", "1")
    monkeypatch.setenv("NVIDIA_TF32_OVERRIDE", "1")
    spied = ["-c", 'LD_PRELOAD=$0:$LD_PRELOAD exec "$@"', spy, frcnn.path]
    output = mock(*spied, "bench", "train", "tiny", "train.precision=fp32", "--batch", 1, program="sh").output
    # CUBLAS_DEFAULT_MATH and CUBLAS_COMPUTE_32F
    assert set(re.findall("^(?:math mode|compute type).*", output, re.MULTILINE)) == {
        "math mode 0, override 0",
        "compute type 68",
    }


def test_each_of_two_ranks_stays_on_its_own_gpu(mock, tiny):
    outcome = mock(*tiny("run"), "--gpus", 2, devices=2)
    assert "through NCCL" in outcome.output and outcome.total("replays")[:2] == [12, 12]
    # The model is one bucket, so each graph stores its gradients with one kernel.
    graphs = "".join(counts.partition("\ngraph 1:")[2] for counts in outcome.counts)
    assert set(re.findall(r"(\d+)  frcnn::gpu::store_kernel$", graphs, re.MULTILINE)) == {"1"}
    assert sorted(re.findall(r" 1  device (\d)$", "".join(outcome.counts), re.MULTILINE)) == ["0", "1"]


@pytest.mark.parametrize(
    ("config", "batch", "most"), [("small", 4, 428), ("r50_fpn", 8, 366), ("torchvision_r50_fpn", 8, 311)]
)
def test_a_step_keeps_its_count_of_operations(mock, config, batch, most):
    counts = mock("bench", "train", config, "--batch", batch).counts[0]
    assert 0.8 * most < int(re.search(r"^graph 1: (\d+)", counts, re.MULTILINE)[1]) <= most
    # ConvNeXt's stem reads three channels.
    unaligned = re.findall(r"(\d+)  cuDNN.*unaligned", counts.partition("graph 1:")[2])
    assert unaligned == (["1"] if config == "small" else [])
    assert copy_kernels(counts) == {"unrolled_elementwise_kernel"}


def test_a_steady_step_waits_only_for_earlier_ones(mock, tiny):
    def counts(steps):
        outcome = mock(*tiny(f"run{steps}", f"train.steps={steps}", "train.validate_every=1000"))
        return [
            int(re.search(rf"(\d+) +cuda{what}Synchronize", outcome.counts[0])[1])
            for what in ("Stream", "Device", "Event")
        ]

    short, long = counts(44), counts(64)
    # One event is the upload of the batch before, and one the result of two steps ago.
    assert [after - before for before, after in zip(short, long, strict=True)] == [0, 0, 2 * 20]


@pytest.mark.parametrize(("megabytes", "splits"), [(6144, False), (2560, True)])
def test_r50_fpn_fits_and_captures_each_shape_once(mock, test_data, tmp_path, megabytes, splits):
    steps = ["train.steps=300", "train.validate_every=150"]
    outcome = mock(
        "train",
        *LARGE,
        *steps,
        "--data",
        test_data / "aquarium",
        "--out",
        tmp_path / "run",
        megabytes=megabytes,
    )
    assert ("do not fit the GPU at once, so each step takes 4 passes of 2" in outcome.output) == splits
    assert ("passes" in outcome.output) == splits
    assert "going on without" not in outcome.output and outcome.output.count("validation  AP") == 2
    # Four ranges of aspect ratio at four scales.
    assert outcome.total("captures") == [16] and outcome.total("replays") == [300]
    assert (tmp_path / "run/best.safetensors").exists()


def test_a_batch_that_cannot_fit_is_refused_at_the_start(mock, shapes, tmp_path):
    call = ["train", *LARGE, "--data", shapes, "--out", tmp_path / "run"]
    assert "set train.accumulate=auto" in mock(*call, "train.accumulate=1", megabytes=2560, status=1).output
    outcome = mock(*call, "--resume", megabytes=1500, status=1)
    assert "with 1 images in a pass; lower input.short_side" in outcome.output and outcome.total(
        "replays"
    ) == [0]


def test_an_allocator_that_splits_no_large_block_needs_no_second_one(mock, monkeypatch):
    monkeypatch.setenv("PYTORCH_CUDA_ALLOC_CONF", "max_split_size_mb:128")
    assert (
        "mode graph  device cuda:0  dtype bfloat16  batch 8  passes 1 "
        in mock("bench", "train", "--batch", 8, megabytes=6144).output
    )


def test_no_tensor_outgrows_32_bits(mock):
    assert "passes 2 " in mock("bench", "train", "--batch", 126).output
    assert (
        "at most 124 images" in mock("bench", "train", "train.accumulate=1", "--batch", 125, status=2).output
    )


@pytest.mark.parametrize("operations", [1, 40, 130, 200, 274, 330])
@pytest.mark.parametrize("ranks", [1, 2])
def test_a_run_outlives_a_failed_capture(mock, tiny, operations, ranks):
    outcome = mock(*tiny("run"), "--gpus", ranks, devices=ranks, fail_capture=2, fail_after=operations)
    assert (
        outcome.output.count("warning: going on without") == ranks and "without CUDA graphs" in outcome.output
    )
    assert "step 12/12  validation" in outcome.output


@pytest.mark.parametrize(
    ("model", "key", "mark", "name"),
    [
        ("model.norm=frozen", "gpu.fused_convolutions", "+ activation", "fused convolutions"),
        ("model.norm=frozen", "gpu.blocked_stem", "gpu::space_to_depth", "blocked stem"),
        ("model.backbone=convnext_atto", "gpu.fused_convnext", "gpu::layer_norm", "fused ConvNeXt kernels"),
        ("model.norm=frozen", "train.cuda_graphs", "replay", "CUDA graphs"),
    ],
)
def test_a_fast_path_can_be_turned_off_and_bench_says_so(mock, model, key, mark, name):
    on, off = (mock("bench", "train", "tiny", model, f"{key}={on}", "--batch", 2) for on in ("true", "false"))
    assert mark in on.counts[0] and f'"{name}"' in on.output
    assert mark not in off.counts[0] and name not in off.output


def test_bench_names_a_path_that_it_has_given_up(mock):
    output = mock("bench", "train", "tiny", "--batch", 2, fail_capture=1).output
    assert re.search(r'fast_paths \[[^C]*\]  given_up \["CUDA graphs"\]', output)


def test_bench_autotunes_only_when_asked(mock, tiny):
    def trials(*arguments):
        return "cudaEventSynchronize" in mock("bench", "train", "tiny", *arguments, "--batch", 2).counts[0]

    assert [trials(), trials("gpu.autotune=always")] == [False, True]
    assert mock(*tiny("run", "gpu.autotune=always")).total("replays") == [12]


def test_shortages_threads_and_the_end_of_the_process(mock, build):
    outcome = mock("--gtest_filter=CudaHost.*", program=build / "bin/frcnn_model_tests")
    assert "[  PASSED  ] 6 tests" in outcome.output


def test_a_predictor_sets_cudnn_up_once_for_all_threads(mock, build):
    outcome = mock("--gtest_filter=PredictorTest.Threads*", program=build / "bin/frcnn_io_tests")
    assert re.search(r" 1  cudnnCreate$", outcome.counts[0], re.MULTILINE)


def test_group_norm_makes_no_strided_copies(mock):
    counts = mock("bench", "train", "r50_fpn_v2", "model.box_stages=1", "--batch", 1).counts[0]
    assert copy_kernels(counts) == {"unrolled_elementwise_kernel"}


def test_the_python_package_trains_and_predicts_beside_torch(mock, shapes, tmp_path):
    code = """
import sys, threading, frcnn, numpy, torch

def use_the_gpu():
    while not done.is_set():
        (torch.ones(64, device="cuda") * 2).cpu()
        torch.cuda.synchronize()

done = threading.Event()
host = threading.Thread(target=use_the_gpu, daemon=True)
host.start()
run = frcnn.train("tiny", *sys.argv[1:], {"train.steps": 4}, device="cuda")
images = [numpy.zeros((128, 160, 3), numpy.uint8)] * 3
model = frcnn.Model(run.best, device="cuda")
for _ in range(4):
    assert len(model.predict(images)) == 3
assert host.is_alive()
done.set()
host.join()
model = frcnn.Model(run.best, device="cuda", overrides={"test.cuda_graphs": True})
for _ in range(4):
    model.predict(images)
"""
    outcome = mock("-c", code, shapes, tmp_path / "run", program=sys.executable)
    assert "on cuda:0" in outcome.output and outcome.total("faults") == [0, 0]
    # The last process is Python, in which only the model that asked for graphs has captured one.
    assert (outcome.total("captures")[-1], outcome.total("replays")[-1]) == (1, 3)
