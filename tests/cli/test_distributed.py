"""Training and evaluation on several ranks, as real processes under real launchers."""

import contextlib
import json
import os
import select
import shutil
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from safetensors.numpy import load_file, save_file

ENVIRONMENT = {
    **os.environ,
    "OMP_NUM_THREADS": "1",
    "OMP_WAIT_POLICY": "passive",
    "OMPI_ALLOW_RUN_AS_ROOT": "1",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
    "NVIDIA_TF32_OVERRIDE": "0",
}
PATIENCE = 180  # seconds; only a job that hangs takes this long
# After one such step the momentum is the gradient. The small buckets make many of them.
SGD = [
    *["train.optimizer=sgd", "train.lr=0.02", "train.weight_decay=0", "train.clip_norm=0"],
    *["train.warmup_steps=0", "train.precision=fp32", "train.deterministic=true", "model.norm=group"],
    *["train.validate_every=100000", "dist.bucket_megabytes=0.2"],
]
ENDLESS = ["train.steps=100000", "train.decay=constant", "train.checkpoint_every=2", "train.log_every=1"]
MOMENTUM = "train/first_moment/"


class Job:
    """A command in the background. Whatever it has started is killed when the test ends."""

    def __init__(self, command, log, variables):
        self.log, self.handles = log, {}
        with log.open("w") as file:
            self.process = subprocess.Popen(
                list(map(str, command)), stdout=file, stderr=file, env=ENVIRONMENT | variables
            )

    def wait_for(self, condition):
        deadline = time.monotonic() + PATIENCE
        while not condition():
            assert self.process.poll() is None and time.monotonic() < deadline, self.log.read_text()
            time.sleep(0.02)

    def find_ranks(self):
        """The process ids of the launcher's children, by rank."""
        ranks = {}
        for folder in Path("/proc").glob("[0-9]*"):
            with contextlib.suppress(OSError):
                if int((folder / "stat").read_text().rpartition(")")[2].split()[1]) != self.process.pid:
                    continue
                for entry in (folder / "environ").read_bytes().split(b"\0"):
                    name, _, value = entry.partition(b"=")
                    if name in (b"RANK", b"OMPI_COMM_WORLD_RANK"):
                        ranks[int(value)] = int(folder.name)
                        self.handles[int(folder.name)] = os.pidfd_open(int(folder.name))
        return ranks

    def end(self):
        """The exit status and all output, once the command and the ranks that were found have ended."""
        status = self.process.wait(PATIENCE)
        for pid, handle in self.handles.items():
            assert select.select([handle], [], [], 30)[0], f"process {pid} was left behind"
        return status, self.log.read_text()

    def succeeds(self):
        status, output = self.end()
        assert status == 0, output
        return output

    def kill(self):
        if self.process.poll() is None:
            self.find_ranks()
        for handle in self.handles.values():
            with contextlib.suppress(ProcessLookupError):
                signal.pidfd_send_signal(handle, signal.SIGKILL)
            os.close(handle)
        self.process.kill()
        self.process.wait()


@pytest.fixture
def start(tmp_path):
    jobs = []

    def start(*command, **variables):
        jobs.append(Job(command, tmp_path / f"{len(jobs)}.log", {k: str(v) for k, v in variables.items()}))
        return jobs[-1]

    yield start
    for job in jobs:
        job.kill()


def write_dataset(folder, train_images, labelled):
    """Noise with a bright box in the first `labelled` training images, and in the three for validation."""
    random = np.random.default_rng(0)
    (folder / "annotations").mkdir(parents=True)
    for split, count in {"train": train_images, "val": 3}.items():
        (folder / split).mkdir()
        images, boxes = [], []
        for index in range(count):
            pixels = random.integers(0, 100, (128, 160, 3), dtype=np.uint8)
            if index < labelled or split == "val":
                x, y, w, h = random.integers(20, 60, 4).tolist()
                pixels[y : y + h, x : x + w] += 150
                boxes.append({"id": index + 1, "image_id": index, "category_id": 1, "bbox": [x, y, w, h]})
            images.append({"id": index, "file_name": f"{split}{index}.png", "width": 160, "height": 128})
            Image.fromarray(pixels).save(folder / split / images[-1]["file_name"])
        coco = {"images": images, "annotations": boxes, "categories": [{"id": 1, "name": "box"}]}
        (folder / "annotations" / f"instances_{split}.json").write_text(json.dumps(coco))
    return folder


@pytest.fixture(scope="module")
def datasets(tmp_path_factory):
    folder = tmp_path_factory.mktemp("ranks")
    # A batch is four images, so in "sparse" one of two ranks has no box in any step.
    return {"full": write_dataset(folder / "full", 12, 12), "sparse": write_dataset(folder / "sparse", 4, 1)}


@pytest.fixture
def train(frcnn, datasets, tmp_path):
    """The command line of a run in the folder `out` of the test's own."""

    def train(out, *arguments, data=datasets["full"], device="cpu"):
        options = ["--data", data, "--out", tmp_path / out, "--device", device]
        return [frcnn.path, "train", "tiny", *SGD, *arguments, *options]

    return train


@pytest.fixture(scope="module")
def mpirun():
    if not shutil.which("mpirun"):
        pytest.skip("there is no mpirun")
    local = ["--mca", "btl", "self,vader", "--mca", "oob_tcp_if_include", "lo"]
    return ["mpirun", "-n", 2, "--oversubscribe", "--bind-to", "none", *local]


@pytest.fixture(scope="module")
def gpu(frcnn, datasets, tmp_path_factory):
    out = tmp_path_factory.mktemp("gpu")
    probe = ["train", "tiny", "train.steps=1", "--data", datasets["full"], "--out", out, "--device", "cuda"]
    done = subprocess.run([frcnn.path, *probe], capture_output=True, text=True, timeout=PATIENCE)
    if "use --device cpu" in done.stderr:
        assert os.environ.get("FRCNN_REQUIRE_CUDA") != "1", done.stderr
        pytest.skip("there is no GPU")
    return "cuda:0"


@pytest.fixture(params=["cpu", "gpu"])
def device(request):
    return "cpu" if request.param == "cpu" else request.getfixturevalue("gpu")


@pytest.fixture
def port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def tensors(run, prefix=""):
    """The weights, or the part of the training state under `prefix`."""
    everything = load_file(run / "last.safetensors")
    return {k: v for k, v in everything.items() if k.startswith(prefix) and (prefix or "/" not in k)}


def distance(got, want):
    """The relative L2 norm of the difference."""
    assert got.keys() == want.keys() and want
    got, want = (np.concatenate([t[k].ravel() for k in sorted(t)]).astype(np.float64) for t in (got, want))
    return np.linalg.norm(got - want) / np.linalg.norm(want)


def rows(run, kind="train"):
    file = run / "metrics.jsonl"
    lines = file.read_text().split("\n")[:-1] if file.exists() else []
    return [row for row in map(json.loads, lines) if row["kind"] == kind]


def by_hand(rank, port):
    return {"RANK": rank, "WORLD_SIZE": 2, "MASTER_ADDR": "127.0.0.1", "MASTER_PORT": port}


def start_endless(start, command, run):
    job = start(*command)
    job.wait_for((run / "last.safetensors").exists)
    return job


def finish(start, train, run, *arguments, device="cpu"):
    """Resumes an endless run for two more steps than its log has, and returns its length."""
    steps = rows(run)[-1]["step"] + 2
    command = train(run.name, *ENDLESS, f"train.steps={steps}", *arguments, "--resume", device=device)
    assert "resuming" in start(*command).succeeds()
    assert [row["step"] for row in rows(run)] == list(range(1, steps + 1))
    assert rows(run, "val")[-1]["step"] == steps
    return steps


@pytest.mark.parametrize(("data", "norm"), [("full", "group"), ("full", "frozen"), ("sparse", "group")])
@pytest.mark.parametrize(("steps", "prefix", "tolerance"), [(1, MOMENTUM, 1e-5), (10, "", 1e-4)])
def test_mpi_ranks_and_accumulation_train_as_one_rank(
    start, train, mpirun, datasets, tmp_path, data, norm, steps, prefix, tolerance
):
    def run(name, *arguments, launcher=()):
        command = train(name, f"train.steps={steps}", f"model.norm={norm}", *arguments, data=datasets[data])
        return start(*launcher, *command).succeeds()

    run("one")
    run("parts", "train.accumulate=2")
    # The last validation fails unless all ranks hold identical weights.
    assert "2 ranks share each step" in run("two", launcher=mpirun)
    for name in ("parts", "two"):
        error = distance(tensors(tmp_path / name, prefix), tensors(tmp_path / "one", prefix))
        print(f"{name}: {error:.1e}")
        assert error <= tolerance
        assert rows(tmp_path / name)[-1]["loss"] == pytest.approx(
            rows(tmp_path / "one")[-1]["loss"], rel=1e-3
        )


@pytest.mark.parametrize(
    ("arguments", "lowest", "highest"),
    [("train.accumulate=2", 0, 1e-5), ("dist.compression=bf16", 1e-4, 2**-7)],
)
def test_own_ranks_give_the_gradients_of_one(start, train, tmp_path, device, arguments, lowest, highest):
    # cuDNN's rounding depends on the images in a pass, so on a GPU both runs take equally many.
    passes = 1 if device == "cpu" else 4 if "accumulate" in arguments else 2
    start(*train("one", "train.steps=1", f"train.accumulate={passes}", device=device)).succeeds()
    output = start(*train("two", "train.steps=1", arguments, "--gpus", 2, device=device)).succeeds()
    error = distance(tensors(tmp_path / "two", MOMENTUM), tensors(tmp_path / "one", MOMENTUM))
    print(f"{error:.1e}")
    assert lowest <= error <= highest
    assert [output.count(line) for line in ("data: ", "validation  AP", "best model")] == [1, 1, 1]


def test_ranks_agree_on_the_steps_of_a_timed_run(start, train, tmp_path, device):
    output = start(*train("two", "train.minutes=0.1", "--gpus", 2, device=device)).succeeds()
    assert output.count("makes train.steps=") == 1
    assert f"makes train.steps={rows(tmp_path / 'two')[-1]['step']}\n" in output


@pytest.mark.parametrize("graphs", ["false", "true"])
def test_nccl_ranks_that_share_a_gpu_train_as_one_rank(start, train, gpu, tmp_path, graphs):
    arguments = ["train.steps=10", "augment.scales=[0.5,1]", f"train.cuda_graphs={graphs}"]
    start(*train("one", *arguments, "train.cuda_graphs=false", "train.accumulate=2", device=gpu)).succeeds()
    output = start(*train("two", *arguments, "--gpus", 2, device=gpu)).succeeds()
    assert "through NCCL" in output and "capture failed" not in output
    assert distance(tensors(tmp_path / "two"), tensors(tmp_path / "one")) <= 1e-4


def test_live_batch_norm_sees_one_rank_and_keeps_the_mean_of_all(start, train, tmp_path):
    for name, arguments in {"one": [], "parts": ["train.accumulate=2"], "two": ["--gpus", 2]}.items():
        start(*train(name, "train.steps=1", "model.norm=batch", *arguments)).succeeds()
    one, parts, two = (tensors(tmp_path / name, MOMENTUM) for name in ("one", "parts", "two"))
    assert distance(two, parts) <= 1e-5
    assert distance(two, one) > 1e-3
    # No norm comes before the first, so the mean of its ranks' means is that of the whole batch.
    first = "backbone.body.bn1.running_mean"
    assert distance(tensors(tmp_path / "two", first), tensors(tmp_path / "one", first)) <= 1e-5


@pytest.fixture(scope="module")
def rough_model(frcnn, shapes, tmp_path_factory):
    out = tmp_path_factory.mktemp("rough")
    brief = ["train.steps=60", "train.warmup_steps=5", "train.validate_every=60"]
    frcnn("train", "tiny", *brief, "--data", shapes, "--out", out, "--device", "cpu", env=ENVIRONMENT)
    return out / "last.safetensors"


@pytest.mark.parametrize(("images", "ranks"), [(21, 2), (2, 3)])
def test_sharded_evaluation_gives_exactly_the_numbers_of_one_rank(
    frcnn, rough_model, tmp_path, images, ranks
):
    frcnn("synth", tmp_path / "data", "--images", round(images / 0.15), "--seed", 5)

    def evaluate(count):
        results = tmp_path / f"{count}.json"
        options = ["--data", tmp_path / "data", "--save-results", results, "--device", "cpu", "--gpus", count]
        metrics = frcnn.json("eval", rough_model, *options, env=ENVIRONMENT)
        return metrics, results.read_text()

    one = evaluate(1)
    print(f"AP {one[0]['AP']:.3f}")
    assert one[0]["images"] == images and one[0]["AP"] > 0
    assert evaluate(ranks) == one


@pytest.mark.parametrize(
    ("blow", "rank", "words", "resumed_on"),
    [(signal.SIGKILL, 1, "was ended by signal 9", 4), (signal.SIGSTOP, 0, "has given no sign of life", 1)],
)
def test_a_lost_rank_ends_the_job_and_other_ranks_finish_it(
    start, train, tmp_path, device, blow, rank, words, resumed_on
):
    run = tmp_path / "run"
    job = start_endless(start, train("run", *ENDLESS, "dist.timeout=8", "--gpus", 2, device=device), run)
    os.kill(job.find_ranks()[rank], blow)
    status, output = job.end()
    assert status == 1 and output.count("error: ") == 1 and f"error: rank {rank} {words}" in output, output
    finish(start, train, run, "--gpus", resumed_on, device=device)


def test_a_stopped_rank_ends_an_mpi_job(start, train, mpirun, tmp_path):
    job = start_endless(start, [*mpirun, *train("run", *ENDLESS, "dist.timeout=8")], tmp_path / "run")
    os.kill(job.find_ranks()[0], signal.SIGSTOP)  # the one that holds the store
    status, output = job.end()
    assert status != 0 and "rank 0 has given no sign of life" in output, output


def test_ranks_end_when_the_host_of_their_store_dies(start, train, tmp_path, port):
    host, other = (start(*train("run", *ENDLESS), **by_hand(rank, port)) for rank in (0, 1))
    host.wait_for(lambda: rows(tmp_path / "run"))
    host.process.kill()
    status, output = other.end()
    assert status == 1 and "lost the connection to rank 0" in output and output.count("\n") == 1, output


def test_a_dead_rank_is_named_without_a_launcher(start, train, tmp_path, port):
    command = train("run", *ENDLESS, "dist.timeout=8")
    host, other = (start(*command, **by_hand(rank, port)) for rank in (0, 1))
    host.wait_for(lambda: rows(tmp_path / "run"))
    other.process.kill()
    status, output = host.end()
    assert status == 1 and "error: rank 1 has given no sign of life" in output, output


@pytest.mark.parametrize("target", ["launcher", "rank"])
def test_a_stop_signal_loses_no_step(start, train, tmp_path, device, target):
    run = tmp_path / "run"
    job = start(*train("run", *ENDLESS, "train.checkpoint_every=100000", "--gpus", 2, device=device))
    job.wait_for(lambda: rows(run))
    ranks = job.find_ranks()
    os.kill(job.process.pid if target == "launcher" else ranks[1], signal.SIGTERM)
    status, output = job.end()
    assert status == 128 + signal.SIGTERM and f"stopped at step {rows(run)[-1]['step']} " in output, output
    steps = finish(start, train, run, "--gpus", 2, device=device)
    start(*train("whole", *ENDLESS, f"train.steps={steps}", "--gpus", 2, device=device)).succeeds()
    assert distance(tensors(run), tensors(tmp_path / "whole")) == 0


def test_ranks_listen_on_loopback_and_die_with_their_launcher(start, train, tmp_path):
    job = start_endless(start, train("run", *ENDLESS, "--gpus", 2), tmp_path / "run")
    files = set()
    for pid in (job.process.pid, *job.find_ranks().values()):
        for link in Path(f"/proc/{pid}/fd").iterdir():
            with contextlib.suppress(OSError):
                files.add(os.readlink(link))
    sockets = [line.split() for table in Path("/proc/net").glob("tcp*") for line in table.open()]
    listening = {row[1].split(":")[0] for row in sockets if row[3] == "0A" and f"socket:[{row[9]}]" in files}
    assert listening == {"0100007F"}
    job.process.kill()
    assert len(job.handles) == 2 and job.end()[0] == -signal.SIGKILL


def test_bad_data_on_one_rank_ends_the_job(start, train, tmp_path):
    data = write_dataset(tmp_path / "data", 12, 12)
    image = data / "train" / "train5.png"
    image.write_bytes(image.read_bytes()[:200])
    status, output = start(*train("run", *ENDLESS, "--gpus", 2, data=data)).end()
    error = output.partition("error: ")[2]
    assert status == 2 and error.startswith("rank ") and "train5.png" in error, output


@pytest.mark.parametrize("what", ["train.lr", "fingerprint", "digest of the weights"])
def test_ranks_that_disagree_are_refused(start, train, datasets, tmp_path, port, what):
    other = train("run", "train.lr=0.5") if what == "train.lr" else train("run", data=datasets["sparse"])
    if what == "digest of the weights":
        weights = tmp_path / "weights.safetensors"
        start(*train("earlier", "train.steps=1")).succeeds()
        save_file(tensors(tmp_path / "earlier"), weights)
        other = train("run", f"model.weights={weights}")
    for job in [start(*train("run"), **by_hand(0, port)), start(*other, **by_hand(1, port))]:
        status, output = job.end()
        assert status == 2 and f"{what} is " in output and "on rank 1, but" in output, output
    assert not rows(tmp_path / "run")


@pytest.mark.parametrize(("rank", "words"), [(0, "rank 1 did not join"), (1, "rank 0")])
def test_a_rank_that_never_comes_is_named(start, train, port, rank, words):
    status, output = start(*train("run", "dist.timeout=1"), **by_hand(rank, port)).end()
    assert status == 1 and words in output and len(output.splitlines()) == 1, output


def test_wrong_calls_are_refused(frcnn, train, tmp_path):
    frcnn.refuses(*train("run", "--gpus", 3)[1:], naming=["train.batch_size is 4", "3 ranks"])
    frcnn.refuses(*train("run", "--gpus", -1)[1:], naming=["--gpus"])
    hidden = ENVIRONMENT | {"CUDA_VISIBLE_DEVICES": ""}
    frcnn.refuses(*train("run", "--gpus", 2, device="auto")[1:], naming=["--device cpu"], env=hidden)
    assert not (tmp_path / "run").exists()


def test_torchrun_starts_the_ranks_and_restarts_them(start, train, tmp_path, port):
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--no-python", "--nproc-per-node", 2]
    torchrun += ["--max-restarts", 1, "--master-addr", "127.0.0.1", "--master-port", port]
    arguments = ["train.steps=30", "train.checkpoint_every=2"]
    command = [*torchrun, *train("run", *arguments, "dist.timeout=8", "--resume")]
    job = start_endless(start, command, tmp_path / "run")
    os.kill(job.find_ranks()[1], signal.SIGKILL)
    assert "resuming" in job.succeeds()
    start(*train("whole", *arguments, "--gpus", 2)).succeeds()
    assert distance(tensors(tmp_path / "run"), tensors(tmp_path / "whole")) == 0


@pytest.fixture
def namespaces():
    """Two network namespaces, at 192.0.2.1 and 192.0.2.2, joined to each other and to nothing else."""
    names = [f"frcnn-test-{os.getpid()}-{side}" for side in (1, 2)]
    steps = [f"netns add {name}" for name in names]
    steps.append(f"-n {names[0]} link add name wire type veth peer name wire netns {names[1]}")
    for side, name in enumerate(names, 1):
        steps.append(f"-n {name} address add 192.0.2.{side}/24 dev wire")
        steps += [f"-n {name} link set dev {link} up" for link in ("lo", "wire")]
    if not shutil.which("ip"):
        pytest.skip("iproute2 is not installed")
    try:
        for step in steps:
            done = subprocess.run(["ip", *step.split()], capture_output=True, text=True)
            if done.returncode != 0:
                pytest.skip(f"network namespaces cannot be made: {done.stderr.strip()}")
        yield [["ip", "netns", "exec", name] for name in names]
    finally:
        for name in names:
            subprocess.run(["ip", "netns", "delete", name], capture_output=True)


def test_ranks_meet_across_two_networks_from_the_variables_of_srun(namespaces, start, train, tmp_path):
    step = {"SLURM_JOB_ID": 77, "SLURM_STEP_NUM_TASKS": 2, "SLURM_STEP_TASKS_PER_NODE": "1(x2)"}
    step |= {"SLURM_STEP_NODELIST": "192.0.2.[1-2]", "SLURM_LOCALID": 0}
    jobs = [
        start(*inside, *train(f"node{node}", "train.steps=3"), **step, SLURM_PROCID=node, SLURM_NODEID=node)
        for node, inside in enumerate(namespaces)
    ]
    assert "2 ranks" in jobs[0].succeeds()
    assert jobs[1].succeeds() == "" and not (tmp_path / "node1").exists()
    start(*train("one", "train.steps=3")).succeeds()
    assert distance(tensors(tmp_path / "node0"), tensors(tmp_path / "one")) <= 1e-4
