"""`model.weights` as a Hugging Face id, against a hub that the tests serve on the loopback interface."""

import os
import threading
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
import torch
from random_weights import backbone_shapes, random_tensors
from safetensors.torch import load_file, save

BACKBONE = random_tensors(backbone_shapes("resnet18", 16, "frozen"))
WEIGHTS = save(BACKBONE)


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        hub = self.server
        hub.requests.append((self.path, self.headers["Authorization"]))
        hub.may_answer.wait(60)
        self.send_response(hub.status)
        for header in ({"Content-Length": len(hub.body)} | hub.headers).items():
            self.send_header(*header)
        self.end_headers()
        self.wfile.write(hub.body)

    def log_message(self, *_):
        pass


class Hub(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.requests = []
        self.may_answer = threading.Event()
        self.may_answer.set()
        self.answer(200, WEIGHTS)
        threading.Thread(target=self.serve_forever, args=[0.05], daemon=True).start()

    def answer(self, status, body=b"", headers=None):
        self.status, self.body, self.headers = status, body, headers or {}

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


@pytest.fixture
def hub():
    with Hub() as server:
        yield server


@pytest.fixture
def train(frcnn, shapes, hub, tmp_path):
    def run(name="run", status=0, **variables):
        inherited = {
            key: value for key, value in os.environ.items() if not key.startswith(("HF_", "HUGGING"))
        }
        variables = {
            "HF_HOME": str(tmp_path / "home"),
            "HF_ENDPOINT": hub.url + "/",
            "no_proxy": "*",
        } | variables
        keys = ["model.weights=owner/net.a1", "model.norm=frozen", "train.steps=1"]
        options = ["--data", shapes, "--out", tmp_path / name, "--device", "cpu"]
        log = frcnn("train", "tiny", *keys, *options, status=status, env=inherited | variables).stderr
        if status == 0:
            stem = load_file(tmp_path / name / "last.safetensors")["backbone.body.conv1.weight"]
            assert torch.equal(stem, BACKBONE["conv1.weight"])
        return log

    return run


def test_processes_share_one_download_and_later_need_no_network(train, hub):
    hub.may_answer.clear()
    threading.Timer(3, hub.may_answer.set).start()  # so that the two meet at the lock
    with ThreadPoolExecutor() as pool:
        list(pool.map(train, ["first", "second"]))
    train("third")
    assert hub.requests == [("/owner/net.a1/resolve/main/model.safetensors", None)]


def test_a_copy_that_the_hubs_own_client_cached_is_used(train, hub, tmp_path):
    repository = tmp_path / "cache/models--owner--net.a1"
    for folder in ("refs", "blobs", "snapshots/abc123"):
        (repository / folder).mkdir(parents=True)
    (repository / "refs/main").write_text("abc123")
    (repository / "blobs/hash").write_bytes(WEIGHTS)
    (repository / "snapshots/abc123/model.safetensors").symlink_to("../../blobs/hash")
    train(HF_HUB_CACHE=str(tmp_path / "cache"))
    assert not hub.requests


def test_the_token_goes_to_the_endpoint_alone(train, hub):
    with Hub() as storage:
        hub.answer(302, b"moved", {"Location": storage.url + "/blob"})
        assert "made-up" not in train(HF_TOKEN="made-up")
    assert [token for _, token in hub.requests] == ["Bearer made-up"]
    assert storage.requests == [("/blob", None)]


def test_failures_are_explained_and_cache_nothing(train, hub, tmp_path):
    assert "HF_HUB_OFFLINE" in train(status=2, HF_HUB_OFFLINE="1")
    assert not hub.requests
    for answer, status, words in [
        ((404,), 2, "HTTP 404"),
        ((503,), 1, "try again"),
        ((200, b"<html>Please log in</html>"), 1, "not a whole safetensors file"),
        ((200, WEIGHTS[:5000], {"Content-Length": len(WEIGHTS)}), 1, "broke off"),
    ]:
        hub.answer(*answer)
        log = train(status=status)
        assert words in log and "no file 'owner/net.a1'" in log and "Hugging Face id" in log
        assert [path.name for path in (tmp_path / "home").rglob("*") if path.is_file()] == ["frcnn.lock"]
    hub.answer(200, WEIGHTS)
    train()
