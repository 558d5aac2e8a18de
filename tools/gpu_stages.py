"""The stages of tools/gpu_check.sh. Each leaves OUT_DIR/STAGE.log, and its figures in OUT_DIR/STAGE.json."""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from safetensors.numpy import load_file

BIN = Path(os.environ["FRCNN_BIN"]).resolve()
FRCNN = BIN / "frcnn"
WEIGHTS = os.environ.get("FRCNN_WEIGHTS", "timm/resnet50.a1_in1k")
SMALL_WEIGHTS = os.environ.get("FRCNN_SMALL_WEIGHTS", "imagenet")
CONFIGS = sorted(path.stem for path in (Path(__file__).parents[1] / "configs").glob("*.yaml"))
RECIPES = {"small": 4, "r50_fpn": 8}  # that users run, with their batch sizes
Word = str | int | Path


class LackError(Exception):
    """Something that a stage needs is not on this machine."""


def folder_in(variable: str) -> Path:
    if not os.environ.get(variable):
        raise LackError(f"{variable} is not set")
    return Path(os.environ[variable]).resolve()


class Stage:
    def __init__(self, log: Path, work: Path) -> None:
        self.log, self.work = log.open("w", buffering=1), work
        self.figures: dict[str, Any] = {}
        self.misses: list[str] = []

    def start(self, *command: Word, **variables: str) -> "subprocess.Popen[str]":
        words = list(map(str, command))
        print("$", *words, file=self.log)
        environment = os.environ | {"FRCNN_REQUIRE_CUDA": "1", "FRCNN_SELF_CHECK": "0"} | variables
        return subprocess.Popen(words, stdout=subprocess.PIPE, stderr=self.log, text=True, env=environment)

    def run(self, *command: Word, **variables: str) -> str:
        process = self.start(*command, **variables)
        output = process.communicate()[0]
        print(output[-20_000:], file=self.log)
        if process.returncode != 0:
            raise subprocess.CalledProcessError(process.returncode, process.args)
        return output

    def passes(self, *command: Word, **variables: str) -> None:
        """Notes a failure, and lets the stage go on."""
        try:
            self.run(*command, **variables)
        except subprocess.CalledProcessError as error:
            self.misses.append(str(error))

    def timed(self, name: str, *command: Word, **variables: str) -> str:
        began = time.monotonic()
        output = self.run(*command, **variables)
        self.figures[name] = round(time.monotonic() - began, 1)
        return output

    def frcnn(self, *words: Word) -> Any:
        return json.loads(self.run(FRCNN, *words, "--device", "cuda", "--json"))

    def bench(self, *words: Word) -> Any:
        """A figure counts only if every fast path was in use."""
        rows = self.frcnn("bench", *words)
        self.misses += [f"bench ran without {path}" for row in rows for path in row.get("given_up", [])]
        return rows

    def peer(self, script: str, *words: Word) -> list[Any]:
        output = self.run(sys.executable, folder_in("FRCNN_PEERS") / script, *words)
        return [json.loads(line) for line in output.splitlines()]

    def training(self, config: str, data: str, name: str, *words: Word) -> list[Word]:
        options: list[Word] = ["--data", folder_in("FRCNN_TEST_DATA") / data, "--out", self.work / name]
        weights = SMALL_WEIGHTS if config == "small" else WEIGHTS
        return [FRCNN, "train", config, f"model.weights={weights}", *words, *options, "--device", "cuda"]

    def rows(self, name: str) -> list[Any]:
        file = self.work / name / "metrics.jsonl"
        lines = file.read_text().split("\n")[:-1] if file.exists() else []
        return [row for row in map(json.loads, lines) if row["kind"] == "train"]

    def train_and_score(self, config: str, data: str) -> dict[str, Any]:
        self.timed(f"{config} seconds", *self.training(config, data, config))
        scores = {}
        for split in ("val", "test"):
            result = self.frcnn("eval", self.work / config / "last.safetensors", "--split", split)
            scores[split] = {key: round(result[key], 4) for key in ("AP", "AP50")}
        self.figures[config] = scores
        return scores

    def expect(self, name: str, value: float, least: float = 0, most: float = float("inf")) -> None:
        self.figures[name] = round(value, 4)
        if not least <= value <= most:
            self.misses.append(f"{name} is {value:.4g}, not from {least} to {most}")


def tests(stage: Stage, _: Path) -> None:
    began = time.monotonic()
    stage.passes(FRCNN, "doctor", "--device", "cuda")
    stage.expect("doctor seconds", time.monotonic() - began, most=15)
    for program in ("frcnn_ops_tests", "frcnn_model_tests"):
        report = stage.work / "tests.json"
        stage.passes(
            BIN / program, "--gtest_brief=1", "--gtest_filter=*Cuda*", f"--gtest_output=json:{report}"
        )
        stage.expect(program, json.loads(report.read_text())["tests"], least=1)

    stage.run(FRCNN, "synth", stage.work / "shapes")
    call: list[Word] = [
        FRCNN,
        "train",
        "tiny",
        "train.steps=2",
        "--data",
        stage.work / "shapes",
        "--device",
        "cuda",
    ]
    for run in ("first", "second"):
        stage.run(*call, "--out", stage.work / run, FRCNN_SELF_CHECK="", XDG_CACHE_HOME=str(stage.work))
    stage.expect(
        "checks in two runs", Path(stage.log.name).read_text().count("checking the values"), least=1, most=1
    )


def configs(stage: Stage, _: Path) -> None:
    """`bench` fails on a step that is not finite, and on a model that detects nothing."""
    for config in CONFIGS:
        keys = ["input.short_side=256", "input.max_side=320", "--batch", "2"]
        for job in ("train", "infer"):
            stage.figures[f"{config} {job}"] = stage.bench(job, config, *keys)[-1]["fast_paths"]


def bccd(stage: Stage, out: Path) -> None:
    image = folder_in("FRCNN_TEST_DATA") / "bccd/BCCD/JPEGImages/BloodImage_00007.jpg"
    for config in RECIPES:
        stage.expect(f"{config} test AP50", stage.train_and_score(config, "bccd")["test"]["AP50"], least=0.9)
        model = stage.work / config / "last.safetensors"
        stage.frcnn("predict", model, image, "--draw", out / config)
        stage.run(FRCNN, "export", model)


def recipes(stage: Stage, _: Path) -> None:
    for config, batch in RECIPES.items():
        stage.figures[f"{config} train"] = stage.bench("train", config, "--batch", batch)
        stage.figures[f"{config} infer"] = stage.bench("infer", config)
    plain = stage.bench("train", "small", "gpu.fused_convnext=false", "--batch", RECIPES["small"])[0]
    gain = plain["step_ms"] / stage.figures["small train"][0]["step_ms"]
    stage.expect("gain of the fused ConvNeXt kernels", gain, least=1)
    stage.figures["kernels"] = stage.bench("convnext", "--batch", RECIPES["small"])


def masks(stage: Stage, out: Path) -> None:
    for config, batch in RECIPES.items():
        stage.figures[f"{config} train"] = stage.bench("train", config, "model.masks=true", "--batch", batch)
        stage.figures[f"{config} infer"] = stage.bench("infer", config, "model.masks=true")
    keys = ["model.masks=true", "input.short_side=256", "input.max_side=256", "train.epochs=4"]
    stage.timed("seconds", *stage.training("small", "nuclei", "run", *keys))
    model = stage.work / "run/last.safetensors"
    stage.expect("mask AP", stage.frcnn("eval", model)["masks"]["AP"], least=0.5)
    image = min((folder_in("FRCNN_TEST_DATA") / "nuclei/images").iterdir())
    stage.frcnn("predict", model, image, "--draw", out / "masks")


def points(stage: Stage, _: Path) -> None:
    """Keypoints and rotated boxes."""
    for head, data, sides, epochs, least in (
        ("keypoints", "glue_tubes", (192, 352), 12, 0.85),
        ("rotated", "hit_uav", (384, 480), 8, 0.25),
    ):
        key = f"model.{head}=true"
        for config, batch in RECIPES.items():
            stage.figures[f"{config} {head} train"] = stage.bench("train", config, key, "--batch", batch)
            stage.figures[f"{config} {head} infer"] = stage.bench("infer", config, key)
        keys = [key, f"input.short_side={sides[0]}", f"input.max_side={sides[1]}", f"train.epochs={epochs}"]
        stage.timed(f"{head} seconds", *stage.training("small", data, head, *keys))
        stage.expect(
            f"{head} AP", stage.frcnn("eval", stage.work / head / "last.safetensors")[head]["AP"], least=least
        )


def speed(stage: Stage, _: Path) -> None:
    two, eight = stage.figures["train"] = stage.bench("train", "--batch", 2, 8)
    stage.expect("images a second at batch 2", two["images_per_s"], least=220)
    stage.expect("images a second at batch 8", eight["images_per_s"], least=300)
    stage.expect("GiB at batch 8", eight["reserved_gib"], most=7)
    eager = stage.figures["eager"] = stage.bench("train", "train.cuda_graphs=false", "--batch", 2, 8)
    stage.expect(
        "least gain of graphs",
        min(eager[0]["step_ms"] / two["step_ms"], eager[1]["step_ms"] / eight["step_ms"]),
        least=1,
    )
    stage.figures["infer"] = stage.bench("infer")
    stage.expect("inference ms", stage.figures["infer"][-1]["p50_ms"], most=3.5)
    ops = stage.figures["ops"] = stage.bench("ops", "--batch", 8)
    stage.expect("NMS ms", next(row["ms"] for row in ops if row["job"] == "rpn_nms"), most=0.6)

    script = "torchvision_speed.py"
    peer_ops = stage.figures["peer ops"] = stage.peer(script, "ops", "--batch", 8)
    ours = next(row for row in ops if row.get("dtype") == "bf16")
    stage.expect(
        "gain of ROIAlign", peer_ops[1]["forward_backward_ms"] / ours["forward_backward_ms"], least=9
    )
    for job in ("train", "infer"):
        stage.figures[f"peer {job}"] = stage.peer(
            script, job, "--mode", *os.environ.get("FRCNN_PEER_MODES", "stock tuned compiled").split()
        )


def ranks(stage: Stage, _: Path) -> None:
    (stage.work / "bin").symlink_to(BIN)
    pytest = [
        sys.executable,
        "-m",
        "pytest",
        "-q",
        "-rP",
        "-n",
        "5",
        "tests/cli/test_distributed.py",
        "-k",
        "gpu",
    ]
    stage.figures["pytest"] = stage.run(*pytest, FRCNN_BUILD=str(stage.work)).splitlines()[-1]


def sanitizers(stage: Stage, _: Path) -> None:
    def sanitize(tool: str) -> None:
        command = ["compute-sanitizer", "--tool", tool, "--error-exitcode", "1", "--target-processes", "all"]
        # Without LibTorch's cache each tensor is an allocation of its own, so an overrun shows.
        variables = {"PYTORCH_NO_CUDA_MEMORY_CACHING": "1", "FRCNN_TEST_UNFILLED": "1"}
        output = stage.run(
            *command, BIN / "frcnn_ops_tests", "--gtest_brief=1", "--gtest_filter=*/Cuda", **variables
        )
        stage.figures[tool] = output.splitlines()[-2:]

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(sanitize, ["memcheck", "racecheck", "synccheck", "initcheck"]))


def profile(stage: Stage, _: Path) -> None:
    for config, batch in (RECIPES | {"torchvision_r50_fpn": 8}).items():
        row = stage.bench("train", config, "--batch", batch, "--kernels")[0]
        by_name: Counter[str] = Counter()
        for kernel in row["kernels"]:
            by_name[kernel["name"][:120]] += kernel["us"]
        microseconds = {name: round(us) for name, us in by_name.most_common()}
        stage.figures[config] = {"microseconds": microseconds, "step": row}


def loader(stage: Stage, _: Path) -> None:
    steps = ["train.steps=800", "train.validate_every=800", "train.log_every=1", "data.workers=12"]
    began = time.monotonic()
    process = stage.start(*stage.training("r50_fpn", "coco_sample", "run", *steps))
    while not stage.rows("run") and process.poll() is None:
        time.sleep(0.05)
    stage.expect("seconds to the first step", time.monotonic() - began, most=15)
    stage.expect("exit status", abs(process.wait()), most=0)
    rows = stage.rows("run")[200:-2]  # The last results arrive together.
    seconds = [1 / row["images_per_s"] for row in rows]
    stage.figures["images a second"] = round(1 / statistics.mean(seconds))
    waited = sum(row["data_wait_share"] * share for row, share in zip(rows, seconds, strict=True))
    stage.expect("share of waiting", waited / sum(seconds), most=0.03)


def aquarium(stage: Stage, _: Path) -> None:
    if not Path(WEIGHTS).is_file():
        raise LackError("FRCNN_WEIGHTS is not a file, which the peer needs")
    stage.run(sys.executable, folder_in("FRCNN_PEERS") / "torchvision_train.py", "--help")  # has its imports
    ours = stage.train_and_score("r50_fpn", "aquarium")
    stage.train_and_score("r50_fpn_v2", "aquarium")
    model: list[Word] = [
        "--backbone",
        "resnet50",
        "--weights",
        WEIGHTS,
        "--min-size",
        800,
        "--max-size",
        1333,
    ]
    data = folder_in("FRCNN_TEST_DATA") / "aquarium"
    peer = stage.figures["peer"] = stage.peer(
        "torchvision_train.py", data, *model, "--optimizer", "adamw", "--workers", 12
    )[0]
    stage.expect("gain in test AP", 100 * (ours["test"]["AP"] - peer["test"]["AP"]), least=3)
    stage.expect("share of the peer's time", stage.figures["r50_fpn seconds"] / peer["train_s"], most=0.2)


def repeatable(stage: Stage, _: Path) -> None:
    recipe = [
        "train.deterministic=true",
        "train.accumulate=1",
        "train.steps=120",
        "train.validate_every=120",
        "train.checkpoint_every=40",
    ]
    whole = stage.start(*stage.training("r50_fpn", "bccd", "whole", *recipe))
    command = stage.training("r50_fpn", "bccd", "killed", *recipe, "--resume")
    victim = stage.start(*command)
    while not (stage.work / "killed/last.safetensors").exists() and victim.poll() is None:
        time.sleep(0.01)
    victim.kill()
    stage.expect("signal that ended the run", -victim.wait(), least=9, most=9)
    stage.expect("steps before the kill", stage.rows("killed")[-1]["step"], least=1, most=119)
    stage.run(*command)
    stage.expect("exit status", abs(whole.wait()), most=0)
    got, want = (load_file(stage.work / name / "last.safetensors") for name in ("killed", "whole"))
    stage.expect(
        "tensors that differ", sum(got[name].tobytes() != want[name].tobytes() for name in want), most=0
    )


def repeatable_cost(stage: Stage, _: Path) -> None:
    for choice in ("false", "true"):
        stage.figures[choice] = stage.bench("train", f"train.deterministic={choice}", "--batch", 8)[0][
            "step_ms"
        ]


STAGES: dict[str, Callable[[Stage, Path], None]] = {
    stage.__name__: stage
    for stage in (
        tests,
        configs,
        bccd,
        recipes,
        masks,
        points,
        speed,
        ranks,
        sanitizers,
        profile,
        loader,
        aquarium,
        repeatable,
        repeatable_cost,
    )
}


def run_stage(name: str, out: Path) -> bool:
    began = time.monotonic()
    with tempfile.TemporaryDirectory() as work:
        stage = Stage(out / f"{name}.log", Path(work))
        try:
            STAGES[name](stage, out)
        except Exception as error:  # noqa: BLE001 (the other stages still run)
            stage.misses.append(f"{type(error).__name__}: {error}")
    (out / f"{name}.json").write_text(json.dumps(stage.figures | {"misses": stage.misses}, indent=1))
    print(f"{name}, {time.monotonic() - began:.0f} s: {'; '.join(stage.misses) or 'passed'}", flush=True)
    return not stage.misses


def main() -> int:
    out, names = Path(sys.argv[1]), sys.argv[2:] or list(STAGES)
    if unknown := set(names) - set(STAGES):
        sys.exit(f"gpu_check: there is no stage {min(unknown)}; there are {', '.join(STAGES)}")
    out.mkdir(parents=True, exist_ok=True)
    passed = [run_stage(name, out) for name in names]
    return 0 if all(passed) else 1


if __name__ == "__main__":
    sys.exit(main())
