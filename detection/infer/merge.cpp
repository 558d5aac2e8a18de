// Two tiles show the same object if their boxes agree within the area that both see. Each edge of an object
// is then the mean of the views in which no border cuts it.

#include "detection/infer/merge.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <map>

namespace frcnn {
namespace {

constexpr float kSameObjectIou = 0.5F;
constexpr float kBorderShare = 0.02F;    // An edge that is nearer than this to a tile's border may be cut.
constexpr float kLargeShare = 0.75F;     // of a tile's side, from which an object is left to the whole view
constexpr double kTrustInPieces = 0.05;  // beside a view of the whole object
constexpr std::array kEdges{&Box::x1, &Box::y1, &Box::x2, &Box::y2};

struct Sighting {
  Detection found;
  size_t view;
  std::array<bool, 4> is_cut{};
  int object = -1;

  bool is_piece() const { return std::ranges::count(is_cut, true) > 0; }
  float priority() const { return found.score * (is_piece() ? 0.5F : 1); }
};

struct MergedObject {
  int label;
  std::vector<size_t> views;
  std::array<double, 4> edge_sums{};
  std::array<double, 4> edge_weights{};
  double score_sum = 0;
  double trust_sum = 0;

  void add(const Sighting& sighting) {
    const auto& [box, score, own_label] = sighting.found;
    views.push_back(sighting.view);
    const double trust = box.area() * (sighting.is_piece() ? kTrustInPieces : 1);
    score_sum += score * trust;
    trust_sum += trust;
    for (size_t edge = 0; edge < kEdges.size(); ++edge) {
      const double weight = sighting.is_cut[edge] ? 0 : score * trust;
      edge_sums[edge] += weight * (box.*kEdges[edge]);
      edge_weights[edge] += weight;
    }
  }

  // If not, the tile that sees more of it has found nothing there.
  bool is_whole() const { return std::ranges::min(edge_weights) > 0; }

  Detection detection() const {
    Box box;
    for (size_t edge = 0; edge < kEdges.size(); ++edge)
      box.*kEdges[edge] = static_cast<float>(edge_sums[edge] / edge_weights[edge]);
    return {box, static_cast<float>(score_sum / trust_sum), label};
  }
};

Box common_part(const Box& a, const Box& b) {
  return {std::max(a.x1, b.x1), std::max(a.y1, b.y1), std::min(a.x2, b.x2), std::min(a.y2, b.y2)};
}

float longer_side(const Box& box) { return std::max(box.width(), box.height()); }

std::vector<std::vector<Sighting>> sightings_by_tile(const std::vector<View>& tiles, const Box& image) {
  std::vector<std::vector<Sighting>> sightings(tiles.size());
  for (size_t index = 0; index < tiles.size(); ++index) {
    const Box& part = tiles[index].part;
    for (const Detection& found : tiles[index].detections) {
      Sighting& sighting = sightings[index].emplace_back(Sighting{found, index});
      for (size_t edge = 0; edge < kEdges.size(); ++edge) {
        const float border = part.*kEdges[edge];
        sighting.is_cut[edge] = border != image.*kEdges[edge] &&
                                std::abs(found.box.*kEdges[edge] - border) < kBorderShare * longer_side(part);
      }
    }
  }
  return sightings;
}

std::vector<MergedObject> group_sightings(const std::vector<View>& tiles, const Box& image) {
  std::vector<std::vector<Sighting>> by_tile = sightings_by_tile(tiles, image);
  std::vector<std::vector<size_t>> neighbours(tiles.size());
  std::vector<Sighting*> order;
  for (size_t index = 0; index < tiles.size(); ++index) {
    for (Sighting& sighting : by_tile[index]) order.push_back(&sighting);
    for (size_t other = 0; other < tiles.size(); ++other) {
      if (other != index && intersection(tiles[index].part, tiles[other].part) > 0)
        neighbours[index].push_back(other);
    }
  }
  std::ranges::stable_sort(order, std::greater(), &Sighting::priority);

  std::vector<MergedObject> objects;
  for (Sighting* sighting : order) {
    const Detection& found = sighting->found;
    float best = kSameObjectIou;
    for (const size_t neighbour : neighbours[sighting->view]) {
      for (const Sighting& other : by_tile[neighbour]) {
        if (other.object < 0 || other.found.label != found.label ||
            intersection(found.box, other.found.box) <= 0)
          continue;
        const float agreement = iou(common_part(found.box, tiles[neighbour].part),
                                    common_part(other.found.box, tiles[sighting->view].part));
        if (agreement <= best || std::ranges::count(objects[other.object].views, sighting->view) > 0)
          continue;
        best = agreement;
        sighting->object = other.object;
      }
    }
    if (sighting->object < 0) {
      sighting->object = static_cast<int>(objects.size());
      objects.push_back({found.label});
    }
    objects[sighting->object].add(*sighting);
  }
  return objects;
}

}  // namespace

std::vector<Detection> merge_tiles(const std::vector<View>& tiles, const View& whole) {
  std::vector<Detection> merged;
  for (const MergedObject& object : group_sightings(tiles, whole.part)) {
    if (object.is_whole()) merged.push_back(object.detection());
  }
  std::erase_if(merged,
                [](const Detection& each) { return each.box.width() <= 0 || each.box.height() <= 0; });
  std::ranges::copy_if(whole.detections, std::back_inserter(merged), [&](const Detection& found) {
    return longer_side(found.box) >= kLargeShare * longer_side(tiles.front().part);
  });
  return merged;
}

void suppress_overlaps(std::vector<Detection>& detections, float most_iou, bool across_classes) {
  std::ranges::stable_sort(detections, std::greater(), &Detection::score);
  std::multimap<float, Detection> by_left_edge;
  std::vector<Detection> kept;
  for (const Detection& found : detections) {
    // A box that begins further left is too wide to overlap it that much.
    const auto first = most_iou > 0 ? by_left_edge.lower_bound(found.box.x1 - found.box.width() / most_iou)
                                    : by_left_edge.begin();
    const bool is_beaten = std::any_of(first, by_left_edge.upper_bound(found.box.x2), [&](const auto& entry) {
      return (across_classes || entry.second.label == found.label) &&
             iou(entry.second.box, found.box) > most_iou;
    });
    if (is_beaten) continue;
    by_left_edge.emplace(found.box.x1, found);
    kept.push_back(found);
  }
  detections = std::move(kept);
}

}  // namespace frcnn
