#include "data/loader/anchor_targets.h"

#include <algorithm>
#include <cmath>
#include <cstring>

namespace frcnn {
namespace {

// The anchors of one shape on one level.
struct Family {
  const AnchorLevel* level;
  int shape;
  int first_index;      // of the level's anchors in the grid
  float iou_bound = 0;  // that no member exceeds with the current box
};

std::vector<Family> list_families(const AnchorGrid& grid) {
  std::vector<Family> families;
  int first_index = 0;
  for (const AnchorLevel& level : std::span(grid.levels, grid.level_count)) {
    for (int shape = 0; shape < level.shape_count; ++shape) families.push_back({&level, shape, first_index});
    first_index += level.count();
  }
  return families;
}

float iou_bound(const Box& a, const Box& b) {
  constexpr float kRoundingMargin = 1.01F;
  const float shared = std::min(a.width(), b.width()) * std::min(a.height(), b.height());
  return kRoundingMargin * shared / (a.area() + b.area() - shared);
}

// Calls visit(index, anchor) for at least every member that overlaps `box`.
template <typename Visit>
void for_each_near(const Family& family, const Box& box, const Visit& visit) {
  const AnchorLevel& level = *family.level;
  const Box& shape = level.shapes[family.shape];
  const auto cell = [](float pixels, int stride, int cells) {
    return static_cast<int>(
        std::clamp(pixels / static_cast<float>(stride), 0.0F, static_cast<float>(cells - 1)));
  };
  const int first_x = cell(box.x1 - shape.x2, level.stride_x, level.width);
  const int last_x = cell(box.x2 - shape.x1 + 1, level.stride_x, level.width);
  const int last_y = cell(box.y2 - shape.y1 + 1, level.stride_y, level.height);
  for (int y = cell(box.y1 - shape.y2, level.stride_y, level.height); y <= last_y; ++y) {
    for (int x = first_x; x <= last_x; ++x) {
      visit(family.first_index + (y * level.width + x) * level.shape_count + family.shape,
            level.at(y, x, family.shape));
    }
  }
}

void label_for_box(const Box& box, std::vector<Family>& families, const AnchorSamplerOptions& options,
                   std::vector<AnchorLabel>& labels) {
  for (Family& family : families) family.iou_bound = iou_bound(family.level->shapes[family.shape], box);
  std::ranges::sort(families, std::ranges::greater(), &Family::iou_bound);
  float best_iou = 0;
  std::vector<int> best_anchors;
  for (const Family& family : families) {
    if (family.iou_bound < std::min(best_iou, options.background_below)) break;
    for_each_near(family, box, [&](int index, const Box& anchor) {
      const float overlap = iou(anchor, box);
      if (overlap >= options.foreground_from) {
        labels[index] = AnchorLabel::kPositive;
      } else if (overlap >= options.background_below && labels[index] == AnchorLabel::kNegative) {
        labels[index] = AnchorLabel::kIgnored;
      }
      if (overlap > best_iou) {
        best_iou = overlap;
        best_anchors.clear();
      }
      if (overlap == best_iou && overlap > 0) best_anchors.push_back(index);
    });
  }
  for (const int index : best_anchors) labels[index] = AnchorLabel::kPositive;
}

std::vector<int> indices_of(const std::vector<AnchorLabel>& labels, AnchorLabel wanted) {
  std::vector<int> indices;
  const AnchorLabel* const end = labels.data() + labels.size();
  for (const AnchorLabel* next = labels.data(); next != end; ++next) {
    next = static_cast<const AnchorLabel*>(std::memchr(next, static_cast<int>(wanted), end - next));
    if (next == nullptr) break;
    indices.push_back(static_cast<int>(next - labels.data()));
  }
  return indices;
}

std::vector<int> draw(std::vector<int> indices, size_t count, RandomStream& random) {
  random.choose(indices.data(), indices.size(), count);
  indices.resize(std::min(count, indices.size()));
  return indices;
}

// Nearly all anchors are negative as a rule, so guessing finds them sooner than listing them would.
std::vector<int> draw_negatives(std::vector<AnchorLabel>& labels, size_t count, RandomStream& random) {
  std::vector<int> drawn;
  for (size_t guess = 0; guess < 4 * count && drawn.size() < count; ++guess) {
    const auto index = static_cast<int>(random.below(labels.size()));
    if (labels[index] != AnchorLabel::kNegative) continue;
    labels[index] = AnchorLabel::kIgnored;
    drawn.push_back(index);
  }
  if (drawn.size() < count) {
    const std::vector<int> rest =
        draw(indices_of(labels, AnchorLabel::kNegative), count - drawn.size(), random);
    drawn.insert(drawn.end(), rest.begin(), rest.end());
  }
  return drawn;
}

AnchorPlace place_of(const AnchorGrid& grid, int index) {
  int level = 0;
  while (index >= grid.levels[level].count()) index -= grid.levels[level++].count();
  const AnchorLevel& map = grid.levels[level];
  const int cell = index / map.shape_count;
  return {level, cell / map.width, cell % map.width, index % map.shape_count};
}

}  // namespace

std::vector<AnchorLabel> label_anchors(const AnchorGrid& grid, std::span<const Box> boxes,
                                       std::span<const Box> ignored_regions,
                                       const AnchorSamplerOptions& options) {
  std::vector<Family> families = list_families(grid);
  std::vector<AnchorLabel> labels(families.back().first_index + families.back().level->count());
  for (const Box& box : boxes) label_for_box(box, families, options, labels);
  for (const Box& region : ignored_regions) {
    for (const Family& family : families) {
      for_each_near(family, region, [&](int index, const Box& anchor) {
        if (labels[index] == AnchorLabel::kNegative && mostly_inside(anchor, region)) {
          labels[index] = AnchorLabel::kIgnored;
        }
      });
    }
  }
  return labels;
}

std::vector<AnchorSample> sample_anchors(const AnchorGrid& grid, std::vector<AnchorLabel> labels,
                                         std::span<const Box> boxes, const AnchorSamplerOptions& options,
                                         RandomStream& random) {
  std::vector<AnchorSample> samples;
  const auto most_positives =
      static_cast<size_t>(static_cast<float>(options.samples) * options.positive_share);
  for (const int index : draw(indices_of(labels, AnchorLabel::kPositive), most_positives, random)) {
    const AnchorPlace place = place_of(grid, index);
    const Box anchor = grid.levels[place.level].at(place.y, place.x, place.shape);
    const Box& match = *std::ranges::max_element(boxes, {}, [&](const Box& box) { return iou(anchor, box); });
    samples.push_back({place, true, encode(match, anchor, kRpnCoder)});
  }
  for (const int index : draw_negatives(labels, options.samples - samples.size(), random)) {
    samples.push_back({place_of(grid, index), false, {}});
  }
  return samples;
}

}  // namespace frcnn
