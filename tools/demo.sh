#!/usr/bin/env bash
# Sets up and builds, then trains, evaluates, draws and exports a detector on generated data.
# It needs no dataset and no weights, and writes to a new folder under runs/.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

tools/build.sh frcnn frcnn_ops

demo=runs/demo
for ((number = 2; ; number++)); do
  [[ -e $demo ]] || break
  demo=runs/demo-$number
done

frcnn() {
  printf '\n$ build/bin/frcnn %s\n' "$*" >&2
  build/bin/frcnn "$@"
}

SECONDS=0
frcnn synth "$demo/data"
frcnn train tiny --data "$demo/data" --out "$demo/run"
frcnn eval "$demo/run/best.safetensors" --split test
frcnn predict "$demo/run/best.safetensors" "$demo/data/images/test" --draw "$demo/drawn" --json >"$demo/predictions.json"
frcnn export "$demo/run/best.safetensors" --format onnx --out "$demo/detector.onnx"
printf '\nDone in %d s. Open %s, and see the pictures in %s/.\n' "$SECONDS" "$demo/run/report.html" "$demo/drawn"
