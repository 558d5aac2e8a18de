// Times `load_dataset` in a process that holds nothing else, for tools/bench_annotations.py.

#include <fmt/core.h>

#include <chrono>
#include <cstdio>
#include <exception>

#include "data/formats/load_dataset.h"

int main(int argc, char** argv) try {
  if (argc != 2) {
    std::fputs("Usage: frcnn_load_annotations PATH\n", stderr);
    return 2;
  }
  const auto start = std::chrono::steady_clock::now();
  const frcnn::Dataset dataset = frcnn::load_dataset({.path = argv[1]}, frcnn::Images::kNotNeeded);
  const std::chrono::duration<double> elapsed = std::chrono::steady_clock::now() - start;
  size_t images = 0;
  size_t boxes = 0;
  for (const frcnn::Split& split : dataset.splits) {
    images += split.images.size();
    for (const frcnn::ImageRecord& image : split.images) boxes += image.objects.size();
  }
  fmt::print("{} {} {}\n", elapsed.count(), images, boxes);
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "error: %s\n", error.what());
  return 2;
}
