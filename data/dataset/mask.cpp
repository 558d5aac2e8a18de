#include "data/dataset/mask.h"

#include <algorithm>
#include <cmath>

namespace frcnn {

PixelBox pixels_under(const Box& box) {
  const auto pixel = [](float edge) { return static_cast<int>(std::clamp(edge, 0.0F, float{UINT16_MAX})); };
  return {pixel(std::floor(box.x1)), pixel(std::floor(box.y1)), pixel(std::ceil(box.x2)),
          pixel(std::ceil(box.y2))};
}

Mask::Mask(std::vector<Run> runs) : runs_(std::move(runs)) {
  if (!std::ranges::is_sorted(runs_)) std::ranges::sort(runs_);
  size_t count = 0;
  for (const Run run : runs_) {
    if (run.bottom <= run.top) continue;
    if (count > 0 && runs_[count - 1].x == run.x && runs_[count - 1].bottom >= run.top) {
      runs_[count - 1].bottom = std::max(runs_[count - 1].bottom, run.bottom);
    } else {
      runs_[count++] = run;
    }
  }
  runs_.resize(count);
  if (runs_.empty()) return;
  bounds_ = {runs_.front().x, UINT16_MAX, runs_.back().x + 1, 0};
  for (const Run run : runs_) {
    area_ += run.bottom - run.top;
    bounds_.y1 = std::min<int>(bounds_.y1, run.top);
    bounds_.y2 = std::max<int>(bounds_.y2, run.bottom);
  }
}

Mask Mask::within(const PixelBox& window) const {
  std::vector<Run> kept;
  const auto row = [&](int y) { return static_cast<uint16_t>(smaller(larger(y, window.y1), window.y2)); };
  for (const Run run : runs_) {
    if (run.x >= window.x1 && run.x < window.x2) kept.push_back({run.x, row(run.top), row(run.bottom)});
  }
  return Mask(std::move(kept));
}

Mask union_of(const Mask& a, const Mask& b) {
  std::vector<Run> runs(a.runs().size() + b.runs().size());
  std::ranges::merge(a.runs(), b.runs(), runs.begin());
  return Mask(std::move(runs));
}

int64_t shared_area(const Mask& a, const Mask& b) {
  const PixelBox &of_a = a.bounds(), &of_b = b.bounds();
  if (of_a.x2 <= of_b.x1 || of_b.x2 <= of_a.x1 || of_a.y2 <= of_b.y1 || of_b.y2 <= of_a.y1) return 0;
  auto first = std::ranges::lower_bound(a.runs(), of_b.x1, {}, &Run::x);
  auto second = std::ranges::lower_bound(b.runs(), of_a.x1, {}, &Run::x);
  int64_t area = 0;
  while (first != a.runs().end() && second != b.runs().end()) {
    if (first->x == second->x)
      area += std::max(0, std::min(first->bottom, second->bottom) - std::max(first->top, second->top));
    ++(std::pair(first->x, first->bottom) < std::pair(second->x, second->bottom) ? first : second);
  }
  return area;
}

}  // namespace frcnn
