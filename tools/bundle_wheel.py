"""Makes a wheel from Debian or Ubuntu independent of their packages: bundle_wheel.py WHEEL OUT_FOLDER.

auditwheel alone would leave out libraries that a bare system lacks, such as zlib, GLib and X11, and would
bring no licences. Here it only checks the result and gives it its tag.
"""

import hashlib
import re
import shutil
import subprocess
import sys
import tempfile
from fnmatch import fnmatch
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
FONT = Path("/usr/share/fonts/truetype/dejavu/DejaVuSans.ttf")
OF_EVERY_SYSTEM = ["ld-linux*", "libc.so*", "libm.so*", "libresolv.so*", "libgcc_s.so*", "libstdc++.so*"]
OF_TORCH = ["libtorch*", "libc10*", "libgomp.so*", "libcudart.so*", "libnccl.so*", "libnvrtc*"]
# These bring codecs under the GPL. Our modules load the system's, and only for a file that needs them.
OF_CODECS = ["libav*", "libswscale.so*", "libheif.so*"]


def run(*command: str | Path) -> str:
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def needs(library: Path) -> dict[str, Path]:
    """The libraries that are to travel with `library`, by the names under which it asks for them."""
    located = dict(re.findall(r"(\S+) => (/\S+)", run("ldd", library)))
    left_out = OF_EVERY_SYSTEM + OF_TORCH + OF_CODECS
    names = run("patchelf", "--print-needed", library).split()
    return {name: Path(located[name]) for name in names if not any(fnmatch(name, it) for it in left_out)}


def package_of(file: Path) -> str:
    """dpkg may know the file under /usr/lib or under /lib."""
    return run("dpkg-query", "--search", "*" + str(file.resolve()).removeprefix("/usr")).partition(":")[0]


def bundle(library: Path, folder: Path, sources: dict[str, Path]) -> None:
    """Each copy gets a name of its own, so that the host can load another release of the same library."""
    for name, source in needs(library).items():
        digest = hashlib.sha256(source.read_bytes()).hexdigest()[:8]
        copy = folder / name.replace(".so", f"-frcnn{digest}.so", 1)
        if name.startswith("libjbig"):
            run(
                "cc",
                "-shared",
                "-fPIC",
                f"-Wl,-soname,{copy.name}",
                ROOT / "python/native/without_jbig.c",
                "-o",
                copy,
            )
        elif not copy.exists():
            shutil.copyfile(source, copy)
            copy.chmod(0o755)
            sources[copy.name] = source
            bundle(copy, folder, sources)
            run("patchelf", "--set-soname", copy.name, copy)
        run("patchelf", "--replace-needed", name, copy.name, library)
    run("patchelf", "--force-rpath", "--set-rpath", "$ORIGIN", library)


def add_licences(folder: Path, sources: dict[str, Path]) -> None:
    shutil.copytree("/usr/share/common-licenses", folder / "common-licenses")
    packages = {name: package_of(source) for name, source in sorted(sources.items())}
    lines = ["Each bundled file, and the distribution's package of its source code. See `apt-get source`.\n"]
    for name, package in packages.items():
        origin = run("dpkg-query", "--show", "--showformat=${source:Package}=${source:Version}\n", package)
        lines.append(f"{name}  {origin.splitlines()[0]}  {package}.txt")
    (folder / "SOURCES.txt").write_text("\n".join(lines) + "\n")
    compiled_in = ["libcli11-dev", "libonnx-dev", "nlohmann-json3-dev"]
    for package in {*packages.values(), *compiled_in}:
        shutil.copyfile(f"/usr/share/doc/{package}/copyright", folder / f"{package}.txt")


def main(wheel: str, out: str) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        run("wheel", "unpack", wheel, "--dest", scratch)
        [tree] = Path(scratch).iterdir()
        sources = {FONT.name: FONT}
        for library in sorted(tree.glob("frcnn/lib/*.so")):
            bundle(library, library.parent, sources)
        (tree / "frcnn/fonts").mkdir()
        for file in (FONT, ROOT / "python/fonts.conf"):
            shutil.copy(file, tree / "frcnn/fonts")
        add_licences(next(tree.glob("*.dist-info")) / "licenses/bundled", sources)
        run("wheel", "pack", tree, "--dest-dir", scratch)
        excluded = [f"--exclude={name}" for name in OF_TORCH + OF_CODECS]
        run("auditwheel", "repair", *excluded, "--wheel-dir", out, *Path(scratch).glob("*.whl"))


if __name__ == "__main__":
    main(*sys.argv[1:])
