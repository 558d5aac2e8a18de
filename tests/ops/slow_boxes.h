#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <vector>

// Box arithmetic for the references, in double, which shares nothing with ops/.

namespace frcnn::slow {

using Corners = std::array<double, 4>;

inline Corners corners(const std::vector<double>& values, int64_t row) {
  return {values[4 * row], values[4 * row + 1], values[4 * row + 2], values[4 * row + 3]};
}

inline double area(const Corners& box) { return (box[2] - box[0]) * (box[3] - box[1]); }

inline double shared_area(const Corners& a, const Corners& b) {
  const Corners both{std::max(a[0], b[0]), std::max(a[1], b[1]), std::min(a[2], b[2]), std::min(a[3], b[3])};
  return both[0] < both[2] && both[1] < both[3] ? area(both) : 0;
}

inline double overlap(const Corners& a, const Corners& b) {
  const double shared = shared_area(a, b);
  return shared / (area(a) + area(b) - shared);
}

// `box` moved by `deltas`, whose first two are multiplied by `weights[0]` and last two by `weights[1]`.
inline Corners moved(const Corners& box, const Corners& deltas, std::array<double, 2> weights) {
  Corners result;
  for (int axis = 0; axis < 2; ++axis) {
    const double side = box[axis + 2] - box[axis];
    const double centre = (box[axis] + box[axis + 2]) / 2 + side * deltas[axis] / weights[0];
    const double new_side = side * std::min(std::exp(deltas[axis + 2] / weights[1]), 1000.0 / 16);
    result[axis] = centre - new_side / 2;
    result[axis + 2] = centre + new_side / 2;
  }
  return result;
}

inline Corners clipped(Corners box, double height, double width) {
  for (int i = 0; i < 4; ++i) box[i] = std::clamp(box[i], 0.0, i % 2 == 0 ? width : height);
  return box;
}

struct Candidate {
  Corners box;
  double score;
  int group;
  int index;
};

inline void keep_best(std::vector<Candidate>& candidates, size_t count) {
  std::ranges::stable_sort(candidates, std::greater<>(), &Candidate::score);
  candidates.resize(std::min(count, candidates.size()));
}

// The `count` best that NMS within each group leaves of the boxes with both sides of at least `least_side`.
inline std::vector<Candidate> survivors(std::vector<Candidate> candidates, double least_side,
                                        double threshold, size_t count) {
  keep_best(candidates, candidates.size());
  std::vector<Candidate> kept;
  for (const Candidate& next : candidates) {
    const auto beats = [&](const Candidate& other) {
      return other.group == next.group && overlap(other.box, next.box) > threshold;
    };
    const bool thin = std::min(next.box[2] - next.box[0], next.box[3] - next.box[1]) < least_side;
    if (kept.size() < count && !thin && std::ranges::none_of(kept, beats)) kept.push_back(next);
  }
  return kept;
}

inline Corners voted(const Candidate& winner, const std::vector<Candidate>& voters, double least_score,
                     double least_overlap) {
  Corners sum{};
  double total = 0;
  for (const Candidate& voter : voters) {
    if (voter.group != winner.group || overlap(voter.box, winner.box) <= least_overlap) continue;
    const double weight = (voter.score - least_score) * (overlap(voter.box, winner.box) - least_overlap);
    for (int i = 0; i < 4; ++i) sum[i] += weight * voter.box[i];
    total += weight;
  }
  for (double& corner : sum) corner /= total;
  return sum;
}

}  // namespace frcnn::slow
