#!/usr/bin/env bash
# Writes the wheel into dist/, in place of any earlier one.
#
#   tools/wheel.sh               builds in build-wheel/, for every supported GPU or for those in CUDAARCHS
#   tools/wheel.sh --from-build  packs what tools/build.sh has built
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

# Has the wheel's build take these settings from build/.
keep() {
  for name; do settings+=("-Ccmake.define.$name=$(sed -n "s/^$name:[A-Z]*=//p" build/CMakeCache.txt)"); done
}

case ${1:-} in
  --from-build)
    tools/build.sh frcnn_wheel
    settings=(-Cbuild-dir=build)
    keep FRCNN_TESTS CMAKE_INSTALL_PREFIX
    ;;
  "")
    tools/setup.sh
    export CUDAARCHS=${CUDAARCHS:-all-major}
    settings=(-Cbuild-dir=build-wheel -Ccmake.define.FRCNN_CUDA=ON)
    # With the compiler's name and the flags of build/, ccache has all but the kernels.
    export CXX=${CXX:-c++}
    keep FRCNN_WERROR
    ;;
  *)
    echo "usage: tools/wheel.sh [--from-build]" >&2
    exit 2
    ;;
esac

[[ ! -d .conda ]] || export PATH=$PWD/.conda/bin:$PATH CMAKE_TOOLCHAIN_FILE=$PWD/cmake/Conda.cmake
.venv/bin/pip install --quiet -r tools/requirements-wheel.txt
PATH=$PWD/.venv/bin:$PATH
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
CMAKE_BUILD_PARALLEL_LEVEL=$(tools/build_jobs.sh) pip wheel --quiet --no-deps --no-build-isolation \
  "${settings[@]}" --wheel-dir "$scratch" .
mkdir -p dist
rm -f dist/frcnn-*.whl
if [[ -d .conda ]]; then
  echo "wheel: this one needs .conda/; only a build from Debian's or Ubuntu's packages can be moved" >&2
  mv "$scratch"/*.whl dist/
else
  python tools/bundle_wheel.py "$scratch"/*.whl dist
fi
ls -sh dist/frcnn-*.whl
