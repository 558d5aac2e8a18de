"""Where the package's program and libraries are, and the user's torch, which they need."""

import importlib.util
import json
import os
import runpy
import ssl
from pathlib import Path

from frcnn._errors import RunError

PACKAGE = Path(__file__).resolve().parent
PROGRAM = PACKAGE / "bin" / "frcnn"


def libraries() -> list[str]:
    """In the order of loading, with ours last. Another build of torch would crash it, so that is refused."""
    build = json.loads((PACKAGE / "torch_build.json").read_text())
    spec = importlib.util.find_spec("torch")  # Importing it would take seconds.
    torch = Path(spec.origin).parent if spec and spec.origin else None
    found = runpy.run_path(str(torch / "version.py"))["__version__"] if torch else None
    if torch is None or found != build["version"]:
        present = f"torch {found}" if found else "no torch"
        raise RunError(
            f"this frcnn was built for torch {build['version']}, but this environment has {present}. Install "
            "that build of torch, or build frcnn against yours with `pip install --no-build-isolation`"
        )
    return [
        *(str(torch.parent / name) for name in build["libraries"]),
        str(PACKAGE / "lib/libfrcnn_python.so"),
    ]


def program_environment() -> dict[str, str]:
    # The wheel's libcurl would look for certificates only where Debian has them.
    certificates = ssl.get_default_verify_paths().cafile
    defaults = {"SSL_CERT_FILE": certificates} if certificates else {}
    return {**defaults, **os.environ, "FRCNN_LIBRARIES": "\n".join(libraries())}
