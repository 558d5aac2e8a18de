#!/usr/bin/env bash
# On a machine with a GPU: runs the CUDA tests, compute-sanitizer and the benchmarks, and goes on past a failure.
#
#   tools/gpu_check.sh [OUT_DIR]      logs and figures go to OUT_DIR, by default runs/gpu-check
#
# With FRCNN_TEST_DATA it also trains r50_fpn on BCCD. FRCNN_BIN names a folder of programs that were built
# elsewhere; then nothing is set up or built, and the tests that need .venv/ are left out.
set -uo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.." || exit 1

readonly out=${1:-runs/gpu-check} bin=${FRCNN_BIN:-build/bin}
if ! nvidia-smi >/dev/null 2>&1; then
  echo "gpu_check: nvidia-smi finds no GPU on this machine" >&2
  exit 2
fi
mkdir -p "$out" || exit 2
if [[ -z ${FRCNN_BIN:-} ]]; then
  tools/setup.sh -DFRCNN_CUDA=ON && tools/build.sh || exit 1
fi
export FRCNN_REQUIRE_CUDA=1

failed=()
step() {
  local name=$1
  shift
  echo "== $name: $*"
  "$@" 2>&1 | tee "$out/$name.log" || failed+=("$name")
}

step gpu nvidia-smi --query-gpu=name,driver_version,memory.total --format=csv
for program in "$bin"/frcnn_{ops,model}_tests; do
  step "${program##*/}" "$program" --gtest_brief=1
done
for tool in memcheck racecheck synccheck; do
  # Without LibTorch's cache each tensor is an allocation of its own, so an overrun shows. Capture needs the cache.
  step "$tool" env PYTORCH_NO_CUDA_MEMORY_CACHING=1 compute-sanitizer --tool "$tool" --error-exitcode 1 \
    --target-processes all "$bin/frcnn_ops_tests" --gtest_brief=1 --gtest_filter='*/Cuda'
done
[[ -n ${FRCNN_BIN:-} ]] || step pytest .venv/bin/pytest --quiet -k 'cuda or gpu or nccl'

step bench_ops "$bin/frcnn" bench ops --device cuda --batch 2 8 --json
step bench_train "$bin/frcnn" bench train torchvision_r50_fpn --device cuda --batch 2 8 --json
step bench_deterministic "$bin/frcnn" bench train train.deterministic=true --device cuda --batch 8 --json
for depth in 18 50 152; do
  step "bench_infer_$depth" "$bin/frcnn" bench infer "model.backbone=resnet$depth" --device cuda --batch 1 2 8 --json
done
if [[ -n ${FRCNN_TEST_DATA:-} ]]; then
  step bench_jpegs "$bin/frcnn" bench targets r50_fpn --data "$FRCNN_TEST_DATA/coco_sample" --device cuda --batch 8 --json
  step bench_loader "$bin/frcnn" bench loader r50_fpn --data "$FRCNN_TEST_DATA/coco_sample" --device cuda --batch 8 --json
  run=$(mktemp -d "$out/bccd-XXXX")
  step bccd_train "$bin/frcnn" train r50_fpn --data "$FRCNN_TEST_DATA/bccd" --device cuda --out "$run"
  step bccd_test "$bin/frcnn" eval "$run/best.safetensors" --split test --device cuda
fi

if ((${#failed[@]})); then
  echo "gpu_check: failed: ${failed[*]}; see $out/" >&2
  exit 1
fi
echo "gpu_check: all passed; see $out/"
