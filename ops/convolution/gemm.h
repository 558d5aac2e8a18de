#pragma once

#include <cstdint>
#include <memory>

#include "ops/cpu/machine.h"
#include "ops/elements.h"

// The GEMM under the CPU's convolutions, on packed panels (Goto and van de Geijn, 2008). Its operands are
// made of words: a word is a float, or a pair of bf16 that follow each other in the sum. Sums are floats.

namespace frcnn::cpu {

constexpr int kTileRows = 6;    // that are multiplied at once
constexpr int kLineWords = 16;  // of a cache line, and of the widest vector

// Uninitialised words that begin a cache line.
class Scratch {
 public:
  // glibc's aligned allocations take several times as long, and tasks are short.
  explicit Scratch(int64_t words) : room_(std::make_unique_for_overwrite<float[]>(words + kLineWords)) {
    void* first = room_.get();
    size_t bytes = (words + kLineWords) * sizeof(float);
    data_ = static_cast<float*>(std::align(kLineWords * sizeof(float), words * sizeof(float), first, bytes));
  }

  float* data() const { return data_; }

 private:
  std::unique_ptr<float[]> room_;
  float* data_;
};

int panel_width();  // 64, or a divisor of it

// A product's right operand. The panel that begins with a column lies at `data + column * column_step`, so a
// row-major matrix has a column step of 1.
struct RightOperand {
  const float* data;
  int64_t depth_step;
  int64_t column_step;
};

// A right operand that is packed, as [panels, depth, panel_width()] words. Zeros fill its last panel to a
// whole line.
struct Panels {
  float* data;
  int64_t depth;
  int width = panel_width();

  static int64_t words(int64_t depth, int64_t columns) { return depth * round_up(columns, 64); }
  float* at(int64_t step, int64_t column) const {
    return data + (column / width * depth + step) * width + column % width;
  }
  // `column` must begin a panel.
  RightOperand from(int64_t step = 0, int64_t column = 0) const {
    return {data + column * depth + step * width, width, depth};
  }
};

// Words that a later product will read. They are fetched into the second cache a few at a time, between this
// product's steps, since weights that come from memory would otherwise stall the first tile that needs them.
struct Upcoming {
  const float* begin = nullptr;
  const float* end = nullptr;

  Upcoming part(int64_t index, int64_t count) const {
    return {begin + (end - begin) * index / count, begin + (end - begin) * (index + 1) / count};
  }
};

// out = left right, or out += left right.
struct Product {
  int rows;
  int columns;  // `out` is written up to the end of the last one's vector.
  int depth;
  const float* left;
  int64_t row_step;
  int64_t depth_step = 1;
  RightOperand right;
  float* out;
  int64_t out_step;
  bool adds = false;
  bool has_pairs = false;  // needs `multiplies_bf16()`
  Upcoming upcoming;
};

// The order of each sum follows from the depth alone. `right` should fit the second cache.
void gemm(const Product& product);

// A row-major matrix of floats or bf16.
struct Rows {
  ElementType type;
  const void* data;
  int64_t step;
  int count;
  int length;
};

// Make a right operand whose steps are the rows, or whose columns are. Bf16 is paired or widened.
void pack_as_steps(const Rows& rows, bool pairs, const Panels& panels);
void pack_as_columns(const Rows& rows, bool pairs, const Panels& panels);

// A ReLU leaves a half to three quarters of a linear layer's gradient zero, so both of that layer's backward
// products have a sparse left operand. This tells whether `multiply_sparse` is then faster than `gemm`, for a
// right operand of so many columns.
bool is_sparse_enough(const Rows& left, int64_t columns);

// `out` has the operands' type and `right`'s step: it is `left`, or its transpose, times `right`. The order
// of each sum follows from the zeros' places alone.
void multiply_sparse(const Rows& left, bool transposes, const Rows& right, void* out);

}  // namespace frcnn::cpu
