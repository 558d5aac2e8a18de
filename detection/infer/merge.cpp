// Pieces of an object often go unrecognised, or pass for something else. So each object is also looked for at
// the coarser levels, one of which shows it whole in a tile.

#include "detection/infer/merge.h"

#include <cmath>
#include <map>
#include <optional>

#include "data/dataset/corners.h"
#include "detection/infer/box_index.h"

namespace frcnn {
namespace {

// Of a tile's side.
constexpr float kFittingShare = 0.5F;   // up to which a tile that shows all of an object judges it
constexpr float kVisibleShare = 0.25F;  // from which the next level should see an object too
// Of an object's score.
constexpr float kConfirmingScore = 0.5F;
constexpr float kEnclosingScore = 0.8F;
constexpr float kEnclosedShare = 0.7F;  // of its area

// What the levels have found of one object.
struct Candidate {
  Detection best;
  std::map<int, Stitched> by_level;

  // The finer levels place its edges more exactly.
  static double weight_of(const std::pair<const int, Stitched>& entry) {
    const auto& [level, seen] = entry;
    return std::ldexp(seen.found.score * (seen.is_seen_whole ? 1 : kTrustInPieces), -2 * level);
  }

  // That of the level with the most weight, cut to `box`.
  SharedShape shape_within(const Box& box) const {
    const SharedShape& shape = std::ranges::max_element(by_level, {}, weight_of)->second.found.shape;
    const Segmentation* mask = mask_of(shape);
    if (mask == nullptr) return shape;
    return with_mask(shape, {.image = mask->image, .runs = mask->runs.within(pixels_under(box))});
  }

  Box box() const {
    std::array<double, 4> sums{};
    double total = 0;
    for (const auto& entry : by_level) {
      const double weight = weight_of(entry);
      for (size_t edge = 0; edge < kEdges.size(); ++edge)
        sums[edge] += weight * (entry.second.found.box.*kEdges[edge]);
      total += weight;
    }
    Box mean;
    for (size_t edge = 0; edge < kEdges.size(); ++edge)
      mean.*kEdges[edge] = static_cast<float>(sums[edge] / total);
    return mean;
  }
};

struct MergedObject : Stitched {
  int reach = 0;  // the coarsest level that confirms it
};

std::vector<Candidate> join_levels(const std::vector<TileLevel>& levels) {
  std::vector<std::pair<int, Stitched>> all;
  for (int level = 0; level < std::ssize(levels); ++level) {
    for (const Stitched& seen : stitch_tiles(levels[level])) all.emplace_back(level, seen);
  }
  std::ranges::stable_sort(all, std::greater(), [](const auto& entry) { return entry.second.priority(); });
  BoxIndex index(levels.front().side());
  std::vector<Candidate> candidates;
  for (const auto& [level, seen] : all) {
    float most = kSameObjectIou;
    size_t same = candidates.size();
    for (const size_t near : index.near(seen.found.box)) {
      const Candidate& other = candidates[near];
      const float overlap = other.best.label == seen.found.label ? iou(other.best, seen.found) : 0;
      if (overlap <= most || other.by_level.contains(level)) continue;
      most = overlap;
      same = near;
    }
    if (same == candidates.size()) {
      candidates.push_back({seen.found});
      index.add(seen.found.box, same);
    }
    candidates[same].by_level.emplace(level, seen);
  }
  return candidates;
}

// The finest level with a tile that shows all of an object, and room around it, decides on its score. What
// only coarser levels see there, such as a cluster of small objects, is no object.
class Judge {
 public:
  explicit Judge(const std::vector<TileLevel>& levels) : levels_(levels) {
    for (const TileLevel& level : levels) {
      BoxIndex& tiles = tiles_.emplace_back(level.side());
      for (size_t tile = 0; tile < level.tiles.size(); ++tile) tiles.add(level.tiles[tile].part, tile);
    }
  }

  std::optional<MergedObject> operator()(const Candidate& candidate) const {
    MergedObject object{{{candidate.box(), 0, candidate.best.label}, false}};
    int deciding = 0;
    while (deciding < std::ssize(levels_) && !shows(deciding, object.found.box)) ++deciding;
    if (candidate.by_level.begin()->first > deciding) return std::nullopt;
    for (const auto& [level, seen] : candidate.by_level) {
      if (level <= deciding) object.found.score = std::max(object.found.score, seen.found.score);
      if (seen.found.score >= kConfirmingScore * object.found.score) object.reach = level;
      object.is_seen_whole = object.is_seen_whole || seen.is_seen_whole;
    }
    object.found.shape = candidate.shape_within(object.found.box);
    return object;
  }

 private:
  bool shows(int level, const Box& box) const {
    return longer_side(box) <= kFittingShare * levels_[level].side() &&
           std::ranges::any_of(tiles_[level].near(box), [&](size_t tile) {
             return std::ranges::count(levels_[level].cut_edges(box, tile), true) == 0;
           });
  }

  const std::vector<TileLevel>& levels_;
  std::vector<BoxIndex> tiles_;
};

bool mostly_encloses(const Detection& outer, const Detection& inner) {
  const auto holds = [](const auto& large, const auto& small) {
    return large.area() > small.area() && intersection(small, large) > kEnclosedShare * small.area();
  };
  return has_corners(inner.shape) ? holds(rotated_box_of(outer), rotated_box_of(inner))
                                  : holds(outer.box, inner.box);
}

// A tile may take a part of a large object for an object. A real one in that place would show at the next
// level too, unless it is too small there. `side` is that of the tiles at the part's reach.
bool is_part_of(const MergedObject& part, const MergedObject& large, float side) {
  const Box &inner = part.found.box, &outer = large.found.box;
  return large.is_seen_whole && large.reach > part.reach &&
         large.found.score >= kEnclosingScore * part.found.score &&
         longer_side(inner) >= kVisibleShare * side && longer_side(outer) > kFittingShare * side &&
         mostly_encloses(large.found, part.found);
}

}  // namespace

std::vector<Detection> merge_tiles(const std::vector<TileLevel>& levels) {
  const Judge judge(levels);
  std::vector<MergedObject> objects;
  BoxIndex index(levels.front().side());
  for (const Candidate& candidate : join_levels(levels)) {
    if (const std::optional<MergedObject> object = judge(candidate)) {
      index.add(object->found.box, objects.size());
      objects.push_back(*object);
    }
  }
  std::vector<Detection> merged;
  for (const MergedObject& object : objects) {
    const auto encloses = [&](size_t near) {
      return is_part_of(object, objects[near], levels[object.reach].side());
    };
    if (std::ranges::none_of(index.near(object.found.box), encloses)) merged.push_back(object.found);
  }
  return merged;
}

void suppress_overlaps(std::vector<Detection>& detections, float most_iou, bool across_classes) {
  std::ranges::stable_sort(detections, std::greater(), &Detection::score);
  std::multimap<double, Detection> by_left_edge;
  std::vector<Detection> kept;
  for (const Detection& found : detections) {
    // A box that begins further left is too wide to overlap it that much. A rotated one is nowhere taller
    // than twice its mean height.
    const BasicBox<double> bounds = rotated_box_of(found).bounds();
    const auto first = most_iou > 0 ? by_left_edge.lower_bound(bounds.x1 - 2 * bounds.width() / most_iou)
                                    : by_left_edge.begin();
    const bool is_beaten = std::any_of(first, by_left_edge.upper_bound(bounds.x2), [&](const auto& entry) {
      return (across_classes || entry.second.label == found.label) && iou(entry.second, found) > most_iou;
    });
    if (is_beaten) continue;
    by_left_edge.emplace(bounds.x1, found);
    kept.push_back(found);
  }
  detections = std::move(kept);
}

}  // namespace frcnn
