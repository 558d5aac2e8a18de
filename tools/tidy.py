"""Runs clang-tidy on each C++ file of the build, but for those that have passed with the same inputs."""

import functools
import hashlib
import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
BUILD = ROOT / "build"
CACHE = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "frcnn" / "tidy"
# Compiler warnings are GCC's job: Clang has others, some inside libstdc++. It also lacks omp.h.
TIDY = [
    str(ROOT / ".venv/bin/clang-tidy"),
    "-p",
    str(BUILD),
    "--quiet",
    "--experimental-custom-checks",
    "--extra-arg=-w",
    "--extra-arg=-fno-openmp",
]


def output_of(*command: str) -> str:
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout


@functools.cache
def digest(path: str) -> bytes:
    return hashlib.sha256((BUILD / path).read_bytes()).digest()


def read_dependencies() -> dict[str, list[str]]:
    """The files that each object file was compiled from."""
    blocks = (
        block.splitlines() for block in output_of("ninja", "-C", str(BUILD), "-t", "deps").split("\n\n")
    )
    return {
        lines[0].partition(": #deps")[0]: [line.strip() for line in lines[1:]] for lines in blocks if lines
    }


def check(source: str, stamp: Path) -> bool:
    done = subprocess.run([*TIDY, source], capture_output=True, text=True)
    if done.returncode == 0:
        stamp.touch()
    else:
        print(f"clang-tidy {source}\n{done.stdout}{done.stderr}", flush=True)
    return done.returncode == 0


def main() -> int:
    CACHE.mkdir(parents=True, exist_ok=True)
    settings = output_of(TIDY[0], "--version") + (ROOT / ".clang-tidy").read_text() + " ".join(TIDY)
    dependencies = read_dependencies()
    stamps: dict[str, Path] = {}
    for entry in json.loads((BUILD / "compile_commands.json").read_text()):
        if not entry["file"].endswith(".cpp") or Path(entry["file"]).is_relative_to(BUILD):
            continue
        inputs = dependencies[entry["command"].rpartition(" -o ")[2].partition(" -c ")[0]]
        key = hashlib.sha256((settings + entry["command"]).replace(str(ROOT), "").encode())
        key.update(b"".join(sorted(map(digest, inputs))))
        stamps[entry["file"]] = CACHE / key.hexdigest()

    due = {source: stamp for source, stamp in stamps.items() if not stamp.exists()}
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        failures = list(pool.map(check, due.keys(), due.values())).count(False)
    print(f"clang-tidy: {len(stamps)} files, {len(stamps) - len(due)} unchanged, {failures} with findings")
    return 1 if failures or not stamps else 0


if __name__ == "__main__":
    sys.exit(main())
