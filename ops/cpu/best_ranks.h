#pragma once

#include <algorithm>
#include <functional>
#include <vector>

#include "ops/jobs/ranking.h"

namespace frcnn::cpu {

// The `wanted` highest of the ranks that it is offered. Most of a long stream costs one comparison each.
class BestRanks {
 public:
  explicit BestRanks(int wanted) : wanted_(wanted) {}

  void offer(Rank rank) {
    if (rank <= bar_) return;
    ranks_.push_back(rank);
    if (ranks_.size() > 2 * wanted_) trim();
  }

  // Best first.
  std::vector<Rank> take() {
    if (ranks_.size() > wanted_) trim();
    std::sort(ranks_.begin(), ranks_.end(), std::greater<>());
    return std::move(ranks_);
  }

 private:
  void trim() {
    std::nth_element(ranks_.begin(), ranks_.begin() + wanted_, ranks_.end(), std::greater<>());
    bar_ = ranks_[wanted_];
    ranks_.resize(wanted_);
  }

  size_t wanted_;
  Rank bar_ = kUnranked;
  std::vector<Rank> ranks_;
};

}  // namespace frcnn::cpu
