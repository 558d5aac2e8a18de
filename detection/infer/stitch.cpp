// Two tiles show the same object if their boxes agree within the area that both see. Each edge of an object
// is then the mean of the views in which no border cuts it. Its mask is that of the best view of all of it,
// or else the union of its pieces; likewise its rotated box, and each keypoint is that of the surest piece.

#include "detection/infer/stitch.h"

#include "data/dataset/corners.h"
#include "detection/infer/box_index.h"

namespace frcnn {
namespace {

constexpr float kBorderShare = 0.02F;  // An edge that is nearer than this to a tile's border may be cut.

struct Sighting : Stitched {
  size_t view;
  std::array<bool, 4> is_cut;
  int object = -1;
};

SharedShape join_pieces(const Shape& first, const Shape& second) {
  auto joined = std::make_shared<Shape>(first);
  for (size_t point = 0; point < joined->keypoints.size(); ++point)
    joined->keypoints[point] =
        std::ranges::max(first.keypoints[point], second.keypoints[point], {}, &Keypoint::score);
  if (!first.corners.empty()) {
    joined->corners.insert(joined->corners.end(), second.corners.begin(), second.corners.end());
    joined->corners = corners_of(smallest_rectangle(joined->corners));
  }
  if (!first.mask) return joined;
  return with_mask(joined,
                   {.image = first.mask->image, .runs = union_of(first.mask->runs, second.mask->runs)});
}

struct Pieces {
  int label;
  SharedShape shape;
  std::vector<size_t> views;
  std::array<double, 4> edge_sums{};
  std::array<double, 4> edge_weights{};
  double score_sum = 0;
  double trust_sum = 0;
  float best_whole_score = 0;

  void add(const Sighting& sighting) {
    const Box& box = sighting.found.box;
    const float score = sighting.found.score;
    views.push_back(sighting.view);
    const double trust = box.area() * (sighting.is_seen_whole ? 1 : kTrustInPieces);
    score_sum += score * trust;
    trust_sum += trust;
    add_shape(sighting);
    if (sighting.is_seen_whole) best_whole_score = std::max(best_whole_score, score);
    for (size_t edge = 0; edge < kEdges.size(); ++edge) {
      const double weight = sighting.is_cut[edge] ? 0 : score * trust;
      edge_sums[edge] += weight * (box.*kEdges[edge]);
      edge_weights[edge] += weight;
    }
  }

  // The sightings come by priority.
  void add_shape(const Sighting& sighting) {
    if (best_whole_score > 0) return;
    shape =
        sighting.is_seen_whole || !shape ? sighting.found.shape : join_pieces(*shape, *sighting.found.shape);
  }

  // If not, the tile that sees more of it has found nothing there.
  bool has_all_edges() const { return std::ranges::min(edge_weights) > 0; }

  Stitched joined() const {
    Box box;
    for (size_t edge = 0; edge < kEdges.size(); ++edge)
      box.*kEdges[edge] = static_cast<float>(edge_sums[edge] / edge_weights[edge]);
    const bool is_seen_whole = best_whole_score > 0;
    return {{box, is_seen_whole ? best_whole_score : static_cast<float>(score_sum / trust_sum), label, shape},
            is_seen_whole};
  }
};

Box common_part(const Box& a, const Box& b) {
  return {std::max(a.x1, b.x1), std::max(a.y1, b.y1), std::min(a.x2, b.x2), std::min(a.y2, b.y2)};
}

// The IoU of the parts of two detections that each other's tile shows.
float agreement_of(const Detection& a, const Box& tile_of_a, const Detection& b, const Box& tile_of_b) {
  if (!has_corners(a.shape)) return iou(common_part(a.box, tile_of_b), common_part(b.box, tile_of_a));
  return static_cast<float>(
      iou(part_within(rotated_box_of(a), tile_of_b), part_within(rotated_box_of(b), tile_of_a)));
}

std::vector<Sighting> sightings_by_priority(const TileLevel& level) {
  std::vector<Sighting> sightings;
  for (size_t view = 0; view < level.tiles.size(); ++view) {
    for (const Detection& found : level.tiles[view].detections) {
      const std::array<bool, 4> is_cut = level.cut_edges(found.box, view);
      sightings.push_back({{found, std::ranges::count(is_cut, true) == 0}, view, is_cut});
    }
  }
  std::ranges::stable_sort(sightings, std::greater(), &Sighting::priority);
  return sightings;
}

std::vector<Pieces> group_sightings(const TileLevel& level) {
  std::vector<Sighting> sightings = sightings_by_priority(level);
  BoxIndex earlier(level.side() / 4);
  std::vector<Pieces> objects;
  for (size_t index = 0; index < sightings.size(); ++index) {
    Sighting& sighting = sightings[index];
    const Detection& found = sighting.found;
    float best = kSameObjectIou;
    for (const size_t near : earlier.near(found.box)) {
      const Sighting& other = sightings[near];
      if (other.found.label != found.label || intersection(found.box, other.found.box) <= 0) continue;
      const float agreement =
          agreement_of(found, level.tiles[sighting.view].part, other.found, level.tiles[other.view].part);
      if (agreement <= best || std::ranges::count(objects[other.object].views, sighting.view) > 0) continue;
      best = agreement;
      sighting.object = other.object;
    }
    if (sighting.object < 0) {
      sighting.object = static_cast<int>(objects.size());
      objects.push_back({found.label});
    }
    objects[sighting.object].add(sighting);
    earlier.add(found.box, index);
  }
  return objects;
}

}  // namespace

std::array<bool, 4> TileLevel::cut_edges(const Box& box, size_t tile) const {
  std::array<bool, 4> is_cut{};
  for (size_t edge = 0; edge < kEdges.size(); ++edge) {
    const float border = tiles[tile].part.*kEdges[edge];
    const float room = edge < 2 ? box.*kEdges[edge] - border : border - box.*kEdges[edge];
    is_cut[edge] = border != image.*kEdges[edge] && room < kBorderShare * side();
  }
  return is_cut;
}

std::vector<Stitched> stitch_tiles(const TileLevel& level) {
  std::vector<Stitched> objects;
  for (const Pieces& pieces : group_sightings(level)) {
    if (pieces.has_all_edges()) objects.push_back(pieces.joined());
  }
  std::erase_if(objects, [](const Stitched& each) {
    return each.found.box.width() <= 0 || each.found.box.height() <= 0;
  });
  return objects;
}

}  // namespace frcnn
