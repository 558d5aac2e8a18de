"""libfrcnn_ops.so against torchvision."""

import os
import re
import subprocess
import sys

import pytest
import torch
import torchvision

HEIGHT, WIDTH = 23, 31

AWKWARD_ROIS = [
    [10, 10, 10, 10],  # empty
    [20, 8, 20, 30],  # flat
    [30, 30, 12, 9],  # inverted
    [10.2, 10.3, 10.21, 10.32],  # tiny
    [-3000, -2000, 4000, 5000],  # huge
    [-40, -40, -9, -9],  # outside, before
    [200, 200, 260, 290],  # outside, behind
    [-9, -7, 21, 13],  # across the first corner
    [100, 70, 141, 111],  # across the last corner
    [0, 0, 4 * WIDTH, 4 * HEIGHT],  # the whole map
]


@pytest.fixture(scope="module")
def library(build):
    return build / "lib" / "libfrcnn_ops.so"


@pytest.fixture(scope="module")
def ops(library):
    torch.ops.load_library(library)
    return torch.ops.frcnn


@pytest.fixture(params=["cpu", "cuda"])
def device(request):
    if request.param == "cuda" and not torch.cuda.is_available():
        assert os.environ.get("FRCNN_REQUIRE_CUDA") != "1", "there is no GPU"
        pytest.skip("there is no GPU")
    return request.param


@pytest.fixture(autouse=True)
def seed():
    torch.manual_seed(0)


def random_boxes(count, extent, largest):
    corners = torch.rand(count, 2) * extent
    return torch.cat([corners, corners + largest ** torch.rand(count, 1) * (0.5 + torch.rand(count, 2))], 1)


def some_rois(dtype):
    boxes = torch.cat([torch.tensor(AWKWARD_ROIS), random_boxes(30, 100, 90)])
    return torch.cat([torch.randint(2, (len(boxes), 1)), boxes], 1).to(dtype)


def assert_same_with_gradients(got, want, inputs, tolerance):
    weights = torch.randn_like(want)
    torch.testing.assert_close(got.cpu(), want, rtol=tolerance, atol=tolerance)
    torch.testing.assert_close(
        torch.autograd.grad(got, inputs, weights.to(got.device)),
        torch.autograd.grad(want, inputs, weights),
        rtol=tolerance,
        atol=tolerance,
    )


def run_python(code, **environment):
    return subprocess.run(
        [sys.executable, "-c", code],
        env=os.environ | environment,
        capture_output=True,
        text=True,
        timeout=300,
    )


@pytest.mark.parametrize("name", ["roi_align", "nms"])
def test_signatures_are_torchvisions(ops, name):
    theirs = str(getattr(torch.ops.torchvision, name).default._schema)
    assert str(getattr(ops, name).default._schema) == theirs.replace("torchvision::", "frcnn::")


@pytest.mark.parametrize("aligned", [False, True])
@pytest.mark.parametrize("sampling_ratio", [-1, 0, 1, 2, 5])
@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float64, 1e-12), (torch.float32, 1e-4)])
def test_roi_align_matches(ops, device, aligned, sampling_ratio, dtype, tolerance):
    if device == "cuda" and dtype == torch.float64:
        pytest.skip("float64 is for the CPU")
    image = torch.randn(2, 83, HEIGHT, WIDTH, dtype=dtype, requires_grad=True)
    rois = some_rois(dtype)
    got = ops.roi_align(image.to(device), rois.to(device), 0.25, 5, 7, sampling_ratio, aligned)
    want = torchvision.ops.roi_align(image, rois, (5, 7), 0.25, sampling_ratio, aligned)
    assert_same_with_gradients(got, want, [image], tolerance)


def test_no_rois_give_no_rows_and_a_zero_gradient(ops, device):
    image = torch.randn(1, 4, 5, 6, device=device, requires_grad=True)
    pooled = ops.roi_align(image, torch.zeros(0, 5, device=device), 1.0, 7, 7, 2, False)
    assert pooled.shape == (0, 4, 7, 7)
    assert not torch.autograd.grad(pooled.sum(), image)[0].any()


@pytest.mark.parametrize(("sampling_ratio", "aligned"), [(2, False), (0, True)])
def test_gradient_matches_finite_differences(ops, sampling_ratio, aligned):
    image = torch.randn(2, 2, 6, 7, dtype=torch.float64, requires_grad=True)
    rois = some_rois(torch.float64)[:16]
    assert torch.autograd.gradcheck(
        lambda x: ops.roi_align(x, rois, 0.06, 2, 3, sampling_ratio, aligned), image
    )


def test_multilevel_matches_multi_scale_roi_align(ops, device):
    maps = [torch.randn(2, 16, 128 >> i, 160 >> i, requires_grad=True) for i in range(4)]
    on_level_borders = torch.tensor([[0.0, 0, side, side] for side in (111.9, 112, 223.9, 224, 447.9, 448)])
    boxes = torch.stack([torch.cat([on_level_borders, random_boxes(80, 400, 900)]) for _ in range(2)])
    got = ops.multilevel_roi_align(
        [m.to(device) for m in maps], boxes.to(device), sampling_ratio=2, aligned=False
    )
    pool = torchvision.ops.MultiScaleRoIAlign(list("0123"), 7, 2)
    want = pool(dict(zip("0123", maps, strict=True)), list(boxes), [(512, 640)] * 2)
    assert_same_with_gradients(got, want, maps, 1e-4)


@pytest.mark.parametrize("count", [0, 1, 65, 5000])
@pytest.mark.parametrize("threshold", [0, 0.2, 0.5, 0.7, 1])
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_nms_matches_with_tied_scores_and_overlaps_on_the_threshold(ops, device, count, threshold, dtype):
    if device == "cuda" and dtype == torch.float64:
        pytest.skip("float64 is for the CPU")
    boxes = random_boxes(count, 40, 12).round().to(dtype)
    scores = torch.randint(20, (count,)).to(dtype)
    got = ops.nms(boxes.to(device), scores.to(device), threshold)
    torch.testing.assert_close(got.cpu(), torchvision.ops.nms(boxes, scores, threshold))


def test_wrong_calls_are_named(ops):
    image, rois = torch.zeros(1, 1, 4, 4), torch.zeros(1, 5)
    for call, words in [
        (lambda: ops.roi_align(image[0], rois, 1.0, 7, 7, 2, False), "a map has the shape [1, 4, 4]"),
        (lambda: ops.roi_align(image, rois[:, :4], 1.0, 7, 7, 2, False), "rois has the shape [1, 4]"),
        (lambda: ops.roi_align(image, rois, 1.0, 0, 7, 2, False), "height is 0"),
        (lambda: ops.roi_align(image.long(), rois, 1.0, 7, 7, 2, False), "no kernel for Long"),
        (lambda: ops.multilevel_roi_align([], torch.zeros(1, 1, 4)), "0 maps"),
        (lambda: ops.multilevel_roi_align([image], torch.zeros(2, 1, 4)), "boxes has the shape [2, 1, 4]"),
        (lambda: ops.nms(rois, torch.zeros(1), 0.5), "dets has the shape [1, 5]"),
        (lambda: ops.nms(rois[:, :4], torch.zeros(2), 0.5), "scores has the shape"),
    ]:
        with pytest.raises(RuntimeError, match=re.escape(words)):
            call()


def test_another_torch_version_is_named(library, tmp_path):
    source, stand_in = tmp_path / "version.c", tmp_path / "version.so"
    source.write_text("unsigned long long aoti_torch_abi_version(void) { return 0x0263ULL << 48; }\n")
    subprocess.run(["cc", "-shared", "-fPIC", source, "-o", stand_in], check=True)
    done = run_python(
        f"import torch; torch.ops.load_library({str(library)!r}); print(hasattr(torch.ops.frcnn, 'nms'))",
        LD_PRELOAD=str(stand_in),
    )
    assert done.stdout == "False\n", done.stderr
    built_for = ".".join(torch.__version__.split(".")[:2])
    assert f"built for torch {built_for} but is loaded into torch 2.99" in done.stderr


def test_the_documented_example_runs(root, library):
    (example,) = re.findall(r"```python\n(.*?)```", (root / "docs" / "ops.md").read_text(), re.DOTALL)
    names = {}
    exec(example.replace("build/lib/libfrcnn_ops.so", str(library)), names)
    assert names["pooled"].shape == (2, 256, 7, 7)
    assert names["kept"].tolist() == [1]
    assert names["maps"][0].grad.any()
