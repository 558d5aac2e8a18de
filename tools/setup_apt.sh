#!/usr/bin/env bash
# Installs the Debian packages that the build needs. Exit status 3 says that this user or system cannot.
set -euo pipefail

readonly packages=(
  build-essential ca-certificates ccache cmake git iproute2 ninja-build pkg-config python3 python3-venv
  libcli11-dev libcurl4-openssl-dev libexif-dev libfmt-dev libgmock-dev libgtest-dev libicu-dev libjpeg-dev
  libonnx-dev libopencv-core-dev libopencv-imgcodecs-dev libopencv-imgproc-dev libopenmpi-dev libprotobuf-dev
  libpugixml-dev libsimdjson-dev libssl-dev libtiff-dev libyaml-cpp-dev libzip-dev nlohmann-json3-dev openmpi-bin
  libcsv-dev libpng-dev libwebp-dev protobuf-compiler zlib1g-dev
  libavcodec-dev libavfilter-dev libavformat-dev libheif-dev libswscale-dev
  libpango1.0-dev fonts-dejavu-core fonts-noto-core fonts-wqy-microhei
)
# From libheif 1.16 on, its codecs are packages of their own. Before that, these patterns match nothing.
readonly heif_codecs=('?exact-name(libheif-plugin-dav1d)' '?exact-name(libheif-plugin-libde265)')

say() { echo "setup: $*" >&2; }

if ! command -v apt-get >/dev/null; then
  say "this is not Debian or Ubuntu; the build needs the equivalents of: ${packages[*]}"
  exit 3
fi

missing=()
for package in "${packages[@]}"; do
  [[ $(dpkg-query -W -f='${db:Status-Status}' "$package" 2>/dev/null) == installed* ]] || missing+=("$package")
done
((${#missing[@]})) || exit 0

sudo=()
if (($(id -u) != 0)); then
  if ! command -v sudo >/dev/null || ! sudo true; then
    say "only an administrator can run: apt-get install ${missing[*]}"
    exit 3
  fi
  sudo=(sudo)
fi
say "installing with ${sudo[*]:+sudo }apt-get: ${missing[*]}"
"${sudo[@]}" apt-get update -qq
"${sudo[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends \
  "${missing[@]}" "${heif_codecs[@]}" >/dev/null
