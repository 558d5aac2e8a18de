#include "detection/heads/keypoint_peaks.h"

#include <ATen/core/Tensor.h>
#include <ATen/ops/arange.h>
#include <ATen/ops/cat.h>
#include <ATen/ops/stack.h>

namespace frcnn {
namespace {

// One direction of each box. Its tensors are [R, 1, 1, 1] or broadcast with that.
class PixelAxis {
 public:
  PixelAxis(const PixelSearch& search, const at::Tensor& boxes, int axis)
      : search_(search),
        length_(boxes.select(1, axis + 2).sub(boxes.select(1, axis)).view({-1, 1, 1, 1})),
        pixels_(length_.clamp_min(1).ceil()) {}

  at::Tensor all() const { return numbers(0, pixels_.item<int>()); }  // of a single box
  at::Tensor grid() const { return pixel_of(numbers(0, search_.grid)); }
  at::Tensor outside() const { return grid().ge(pixels_).mul(PixelSearch::kOutside); }

  // The pixels around these points of the grid, along the last axis.
  at::Tensor window(const at::Tensor& points) const {
    return pixel_of(points)
        .add(numbers(-search_.reach, search_.reach + 1))
        .clamp_min(0)
        .minimum(pixels_.sub(1));
  }

  // [..., cells with their border]: Keys' cubic filter with a = -0.75.
  at::Tensor weights(const at::Tensor& pixels) const {
    const at::Tensor cells = numbers(-PixelSearch::kBorder, search_.side + PixelSearch::kBorder);
    const at::Tensor distance =
        pixels.add(0.5).mul(search_.side).div(pixels_).sub(0.5).unsqueeze(4).sub(cells).abs_();
    const at::Tensor near = distance.clamp_max(1), far = distance.clamp_(1, 2);
    return near.mul(1.25).sub_(2.25).mul_(near).mul_(near).add_(1).sub_(far.sub(2).square_().mul_(far.sub(1)),
                                                                        0.75);
  }

  // A box under a pixel long counts as one pixel.
  at::Tensor share_of(const at::Tensor& pixel) const {
    return pixel.add(0.5).div(pixels_).div(length_.clamp(kMinDetectionSide, 1));
  }

 private:
  at::Tensor numbers(int first, int end) const { return at::arange(first, end, length_.options()); }

  at::Tensor pixel_of(const at::Tensor& points) const {
    return points.mul(pixels_.sub(1).div(search_.grid - 1).clamp_min(1)).add(0.5).floor();
  }

  PixelSearch search_;
  at::Tensor length_;
  at::Tensor pixels_;
};

// Heatmaps over their boxes.
struct ResizedMaps {
  ResizedMaps(const PixelSearch& search, const at::Tensor& heatmaps, const at::Tensor& boxes)
      : logits(heatmaps),
        x(search, boxes.to(logits.scalar_type()), 0),
        y(search, boxes.to(logits.scalar_type()), 1) {
    const int side = search.side;
    const at::Tensor cells =
        at::arange(-PixelSearch::kBorder, side + PixelSearch::kBorder, logits.options().dtype(at::kLong))
            .clamp(0, side - 1);
    bordered = logits.unflatten(2, {side, side}).index_select(2, cells).index_select(3, cells);
  }

  // [R, P, windows, rows, columns]
  at::Tensor values_at(const at::Tensor& columns, const at::Tensor& rows) const {
    return y.weights(rows)
        .flatten(2, 3)
        .matmul(bordered)
        .unflatten(2, rows.sizes().slice(2))
        .matmul(x.weights(columns).transpose(3, 4));
  }

  // The best pixel of all windows, as a keypoint. The windows are [R, P, windows, their length].
  at::Tensor best_in(const at::Tensor& columns, const at::Tensor& rows) const {
    const int64_t width = columns.size(3), height = rows.size(3);
    const auto [highest, best] = values_at(columns, rows).flatten(2).max(2, /*keepdim=*/true);
    const at::Tensor column = best.div(width * height, "floor").mul(width).add(best.remainder(width));
    return at::cat({x.share_of(columns).flatten(2).gather(2, column),
                    y.share_of(rows).flatten(2).gather(2, best.div(width, "floor")),
                    highest.sub(logits.logsumexp(2, /*keepdim=*/true)).exp().clamp_max(1)},
                   2);
  }

  at::Tensor logits;
  PixelAxis x, y;
  at::Tensor bordered;
};

}  // namespace

at::Tensor mean_around_peaks(const KeypointHead& head, const at::Tensor& logits) {
  const int side = head.side();
  const at::Tensor peaks = logits.argmax(2, /*keepdim=*/true);
  const at::Tensor cells = at::arange(side, logits.options());
  const auto is_near = [&](const at::Tensor& peak) { return cells.sub(peak).abs().le(head.radius()); };
  const at::Tensor near = logits.softmax(2)
                              .unflatten(2, {side, side})
                              .mul(is_near(peaks.div(side, "floor")).unsqueeze(3))
                              .mul(is_near(peaks.remainder(side)).unsqueeze(2));
  const at::Tensor by_column = near.sum(2), by_row = near.sum(3), scores = by_row.sum(2);
  const auto mean = [&](const at::Tensor& shares) {
    return shares.mul(cells.add(0.5).div(side)).sum(2).div(scores);
  };
  return at::stack({mean(by_column), mean(by_row), scores.clamp_max(1)}, 2);
}

at::Tensor highest_pixels(const PixelSearch& search, const at::Tensor& logits, const at::Tensor& boxes) {
  std::vector<at::Tensor> points;
  for (int64_t row = 0; row < logits.size(0); ++row) {
    const ResizedMaps maps(search, logits.narrow(0, row, 1), boxes.narrow(0, row, 1).nan_to_num());
    const auto for_each_point = [&](const at::Tensor& pixels) {
      return pixels.expand({1, logits.size(1), 1, -1});
    };
    points.push_back(maps.best_in(for_each_point(maps.x.all()), for_each_point(maps.y.all())));
  }
  return at::cat(points);
}

at::Tensor search_highest_pixels(const PixelSearch& search, const at::Tensor& logits,
                                 const at::Tensor& boxes) {
  const ResizedMaps maps(search, logits, boxes);
  const PixelAxis &x = maps.x, &y = maps.y;
  const at::Tensor coarse =
      maps.values_at(x.grid(), y.grid()).add_(x.outside().unsqueeze(3)).add_(y.outside().unsqueeze(4));
  const at::Tensor points = std::get<1>(coarse.flatten(2).topk(PixelSearch::kWindows, 2)).unsqueeze(3);
  return maps.best_in(x.window(points.remainder(search.grid)), y.window(points.div(search.grid, "floor")));
}

}  // namespace frcnn
