#pragma once

#include <cstddef>
#include <cstdint>

// What python/frcnn/_native.py calls through ctypes. It is private to the package, and no function throws.

extern "C" {

// A file, or where `path` is null contiguous uint8 RGB.
struct FrcnnImage {
  const char* path;
  const uint8_t* pixels;
  int64_t height;
  int64_t width;
};

// The masks of `count` detections: as runs, or where `pixels` is set as bytes of [count, height, width].
struct FrcnnMasks {
  const uint16_t* runs;  // rows of x, top and bottom
  const int64_t* run_counts;
  const uint8_t* pixels;
  int64_t height;
  int64_t width;
};

// Those of `count` detections. Either pointer may be null.
struct FrcnnPoints {
  const float* keypoints;  // [count, keypoint_count, 3]
  int64_t keypoint_count;
  const float* corners;  // [count, 4, 2]
};

struct FrcnnReply {
  int status;        // as the program's
  const char* text;  // JSON, or the error's message. An array is {dtype, shape, offset}, and lies in `data`.
  const char* log;
  const char* data;
  size_t data_bytes;
};

struct FrcnnModel;

int frcnn_main(int argc, char** argv);

// Replies {classes, keypoints, limbs, min_score, bit_depth}. `min_score` may be null, and `overrides` ends
// with a null.
FrcnnReply* frcnn_open(const char* name, const char* device, const double* min_score,
                       const char* const* overrides, FrcnnModel** model);
void frcnn_close(FrcnnModel* model);

// Replies {boxes, scores, labels} for each image, and from a model with masks also
// {areas, _masks: {runs, run_counts, height, width}}; likewise {keypoints} and {corners}.
FrcnnReply* frcnn_predict(const FrcnnModel* model, const FrcnnImage* images, size_t count);

// Sets the masks' pixels in `zeros`, which is [count, height, width].
void frcnn_fill_masks(const FrcnnMasks* masks, size_t count, uint8_t* zeros);

// Replies {picture}: RGB, or the bytes of a JPEG file. `description` is the reply of `frcnn_open`, and
// `masks` may be null.
FrcnnReply* frcnn_draw(const char* description, const FrcnnImage* image, const float* boxes,
                       const float* scores, const int64_t* labels, const FrcnnMasks* masks,
                       const FrcnnPoints* points, size_t count, bool as_jpeg);

void frcnn_free(FrcnnReply* reply);

// For the child of a fork, in which OpenMP would wait for ever for threads that it did not inherit.
void frcnn_use_one_thread();
}
