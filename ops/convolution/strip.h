#pragma once

#include <algorithm>

#include "ops/convolution/gemm.h"
#include "ops/convolution/lanes.h"

namespace frcnn::cpu {

// A small row-major matrix that stays in a task's cache, as an operand of products or as their result. Its
// elements are floats, or bf16 where the processor multiplies pairs of them.
template <typename Element>
class Strip {
 public:
  static constexpr int kPerWord = std::is_same_v<Element, BFloat16> ? 2 : 1;

  // An odd number of lines apart, the rows do not compete for a cache's sets.
  Strip(int rows, int columns)
      : step_(round_up(divide_up(columns, kPerWord), kLineWords) | kLineWords), words_(rows * step_) {}

  int64_t step() const { return step_; }  // in words
  float* words(int row = 0) const { return words_.data() + row * step_; }
  Element* operator[](int row) const { return reinterpret_cast<Element*>(words(row)); }

 private:
  int64_t step_;
  Scratch words_;
};

// out = left right, or with `adds` out += left right, for the `rows` of `left` from `first_row` on. `depth`
// counts elements.
template <typename Element>
void multiply_strip(const Strip<Element>& left, int first_row, int rows, int depth, RightOperand right,
                    int columns, const Strip<float>& out, bool adds = false, Upcoming upcoming = {}) {
  gemm({.rows = rows,
        .columns = columns,
        .depth = depth / Strip<Element>::kPerWord,
        .left = left.words(first_row),
        .row_step = left.step(),
        .right = right,
        .out = out.words(),
        .out_step = out.step(),
        .adds = adds,
        .has_pairs = Strip<Element>::kPerWord == 2,
        .upcoming = upcoming});
}

// Calls `body(T, Element)` with the type of the maps, and that of the strips which are multiplied.
template <typename Body>
void with_strip_types(ElementType type, const Body& body) {
  if (type == ElementType::kFloat32) return body(float{}, float{});
  return multiplies_bf16() ? body(BFloat16{}, BFloat16{}) : body(BFloat16{}, float{});
}

// How many of a block's hidden channels go at once, so that their weights stay in the second cache.
inline int hidden_at_once(int channels, int words) { return std::clamp(words / channels / 64 * 64, 64, 320); }

}  // namespace frcnn::cpu
