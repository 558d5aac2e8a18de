# Builds the wheel for a tag such as v0.1.0, tries it on a system without the build's packages, and publishes it.
# Publishing needs this repository to be a trusted publisher of the project on PyPI, with the environment `pypi`.
name: wheel

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

jobs:
  build:
    runs-on: ubuntu-latest
    container: debian:12 # The wheel runs on this system's glibc and later ones.
    steps:
      - run: apt-get update && apt-get install -y git
      - uses: actions/checkout@v4
      - run: tools/wheel.sh
      - name: Check that the tag names the wheel's version
        run: ls dist/frcnn-"${GITHUB_REF_NAME#v}"-*.whl
      - uses: actions/upload-artifact@v4
        with:
          name: wheel
          path: dist/*.whl

  try:
    needs: build
    runs-on: ubuntu-latest
    container: python:3.12-slim
    steps:
      - uses: actions/download-artifact@v4
        with:
          name: wheel
      - run: pip install --no-cache-dir ./*.whl
      - run: |
          frcnn synth shapes --images 120
          frcnn train tiny --data shapes --out run
          python -c 'import frcnn; assert frcnn.Model("run/best.safetensors").evaluate()["AP50"] > 0.8'

  publish:
    needs: try
    runs-on: ubuntu-latest
    environment: pypi
    permissions:
      id-token: write
    steps:
      - uses: actions/download-artifact@v4
        with:
          name: wheel
          path: dist
      - uses: pypa/gh-action-pypi-publish@release/v1
