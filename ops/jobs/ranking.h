#pragma once

#include <cstdint>

#include "ops/box.h"
#include "ops/elements.h"

namespace frcnn {

// A priority above the complement of an index. No two candidates share a rank, and the higher rank is the
// better candidate, with ties going to the lower index: every way of selecting gives the same result.
using Rank = uint64_t;
constexpr Rank kUnranked = 0;

FRCNN_HOST_DEVICE Rank rank_by_bits(uint32_t priority, uint32_t index) {
  return Rank{priority} << 32 | ~index;
}

// NaN is unranked.
FRCNN_HOST_DEVICE Rank rank_by_score(float score, uint32_t index) {
  const auto bits = same_bits<uint32_t>(score == 0 ? 0.0F : score);
  if ((bits & 0x7fffffffU) > 0x7f800000U) return kUnranked;
  return rank_by_bits(bits >> 31 != 0 ? ~bits : bits | 0x80000000U, index);
}

FRCNN_HOST_DEVICE uint32_t index_of(Rank rank) { return ~static_cast<uint32_t>(rank); }
FRCNN_HOST_DEVICE Rank with_index(Rank rank, uint32_t index) {
  return rank_by_bits(static_cast<uint32_t>(rank >> 32), index);
}

// Counts arrive in device memory, where no wrapper can check them.
FRCNN_HOST_DEVICE int bounded(int count, int capacity) { return smaller(larger(count, 0), capacity); }

// False for a box with a NaN.
FRCNN_HOST_DEVICE bool has_sides(const Box& box, float least) {
  return box.width() >= least && box.height() >= least;
}

}  // namespace frcnn
