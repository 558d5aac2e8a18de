"""Each op of a graph, in LibTorch and in ONNX Runtime. The cases are in tests/parity/graph_probe.cpp."""

import re
import subprocess

import numpy as np
import pytest
from detections import open_onnx
from safetensors import safe_open
from safetensors.numpy import load_file


@pytest.fixture(scope="module")
def probed(build, tmp_path_factory):
    folder = tmp_path_factory.mktemp("graphs")
    subprocess.run([build / "bin/frcnn_graph_probe", folder], check=True)
    return folder


@pytest.mark.parametrize(
    ("enum", "header"),
    [("Op", "network/network.h"), ("Activation", "network/network.h"), ("Norm", "network/options.h")],
)
def test_every_kind_has_a_case_on_which_both_agree(root, probed, enum, header):
    source = re.sub(r"//.*", "", (root / "detection" / header).read_text())
    kinds = re.findall(r"k\w+", re.search(rf"enum class {enum} {{(.*?)}}", source, re.DOTALL)[1])
    covered = set()
    for file in probed.glob("ops/*.safetensors"):
        tensors = load_file(file)
        (output,) = open_onnx(file.with_suffix(".onnx")).run(None, {"input": tensors["input"]})
        assert np.abs(output).max() > 0.1
        np.testing.assert_allclose(output, tensors["output"], rtol=1e-4, atol=1e-4, err_msg=file.stem)
        covered |= {kinds[int(index)] for index in safe_open(file, "numpy").metadata().get(enum, "").split()}
    assert covered == set(kinds)
