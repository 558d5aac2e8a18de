#include "data/loader/mask_bitmaps.h"

#include <algorithm>
#include <cmath>

namespace frcnn {
namespace {

constexpr int kLongestSide = 96;        // of a bitmap, in cells
constexpr size_t kMostBytes = 1 << 20;  // of an image's bitmaps, which shrink until they fit

int divide_up(int count, int size) { return (count + size - 1) / size; }

// How a mask's bounds are cut into cells along one axis.
struct Cells {
  Cells(int pixels, int most) : step(std::max(1, divide_up(pixels, most))), count(divide_up(pixels, step)) {}

  int step;  // in pixels
  int count;
};

// The pixels of a mask's own image under a box of the canvas.
PixelBox source_of(const Box& box, const Axes& from_canvas) {
  constexpr double kRounding = 1e-3;
  Box source{HUGE_VALF, HUGE_VALF, -HUGE_VALF, -HUGE_VALF};
  for (const Point corner : {Point{box.x1, box.y1}, {box.x2, box.y1}, {box.x1, box.y2}, {box.x2, box.y2}}) {
    const auto [x, y] = from_canvas.place(corner);
    source = {std::min<float>(source.x1, x + kRounding), std::min<float>(source.y1, y + kRounding),
              std::max<float>(source.x2, x - kRounding), std::max<float>(source.y2, y - kRounding)};
  }
  return pixels_under(source);
}

size_t bytes_needed(const std::vector<Mask>& masks, int side) {
  size_t bytes = 0;
  for (const Mask& mask : masks)
    bytes += Cells(mask.bounds().width(), side).count * Cells(mask.bounds().height(), side).count;
  return bytes;
}

// The ends of each run are marked in the cells of its column, and a running sum fills in between.
void draw(const Mask& mask, Cells across, Cells down, uint8_t* bytes) {
  const int stride = down.count + 2;
  std::vector<int64_t> changes(static_cast<size_t>(across.count) * stride);
  for (const Run run : mask.runs()) {
    int64_t* column = &changes[(run.x - mask.bounds().x1) / across.step * stride];
    const auto mark = [&](int y, int sign) {
      const auto [cell, into] = std::div(y - mask.bounds().y1, down.step);
      column[cell] += sign * (down.step - into);
      column[cell + 1] += sign * into;
    };
    mark(run.top, 1);
    mark(run.bottom, -1);
  }
  const double scale = 1.0 * UINT8_MAX / across.step / down.step;
  for (int x = 0; x < across.count; ++x) {
    int64_t covered = 0;
    for (int y = 0; y < down.count; ++y) {
      covered += changes[x * stride + y];
      *bytes++ = cv::saturate_cast<uint8_t>(static_cast<double>(covered) * scale);
    }
  }
}

void place(MaskBitmap& bitmap, const Axes& from_canvas, const PixelBox& bounds, Cells across, Cells down) {
  const auto along = [&](double Point::* axis, int first, int step, float* factors) {
    const double origin = from_canvas.origin.*axis;
    factors[0] = static_cast<float>((from_canvas.across.*axis - origin) / step);
    factors[1] = static_cast<float>((from_canvas.down.*axis - origin) / step);
    factors[2] = static_cast<float>((origin - first) / step);
  };
  along(&Point::x, bounds.x1, across.step, bitmap.column);
  along(&Point::y, bounds.y1, down.step, bitmap.row);
}

}  // namespace

Mask visible_pixels(const TruthRow& row) {
  const Segmentation* mask = mask_of(row.shape);
  if (mask == nullptr || row.label < 0) return {};
  return mask->pixels(source_of(row.view, row.shape->mask_axes.inverse()));
}

size_t mask_bytes_for(int objects) {
  return std::max<size_t>(objects, std::min(kMostBytes, size_t{kLongestSide} * kLongestSide * objects));
}

void write_mask_bitmaps(const std::vector<TruthRow>& rows, const HostBatch& batch, int image) {
  std::vector<Mask> masks(rows.size());
  std::ranges::transform(rows, masks.begin(), visible_pixels);
  int side = kLongestSide;
  while (side > 1 && bytes_needed(masks, side) > kMostBytes) side = side * 3 / 4;

  const std::span bitmaps = batch.layout.mask_bitmaps.row(batch.buffer, image);
  std::ranges::fill(bitmaps, MaskBitmap{});
  int offset = 0;
  for (size_t row = 0; row < rows.size(); ++row) {
    if (masks[row].area() == 0) continue;
    const PixelBox& bounds = masks[row].bounds();
    const Cells across(bounds.width(), side), down(bounds.height(), side);
    bitmaps[row] = {offset, across.count, down.count};
    place(bitmaps[row], rows[row].shape->mask_axes.inverse(), bounds, across, down);
    draw(masks[row], across, down, &batch.layout.mask_bytes.row(batch.buffer, image)[offset]);
    offset += across.count * down.count;
  }
}

}  // namespace frcnn
