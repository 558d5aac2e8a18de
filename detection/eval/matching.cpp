#include "detection/eval/matching.h"

#include <algorithm>
#include <numeric>

#include "data/dataset/coverage.h"

namespace frcnn {
namespace {

constexpr double kLowestIou = 0.5;
constexpr double kHighestIou = 0.95;

// The arithmetic of numpy.linspace, whose rounding decides the IoUs that lie on a threshold.
double iou_threshold(int index) {
  constexpr double kStep = (kHighestIou - kLowestIou) / (kIouThresholds - 1);
  return index == kIouThresholds - 1 ? kHighestIou : index * kStep + kLowestIou;
}

// Both ends are included, so an area of exactly 32 x 32 is small and medium.
bool in_range(double area, int size_range) {
  constexpr std::array<double, kSizeRanges> kFrom{0, 0, 32 * 32, 96 * 96};
  constexpr std::array<double, kSizeRanges> kTo{1e10, 32 * 32, 96 * 96, 1e10};
  return area >= kFrom[size_range] && area <= kTo[size_range];
}

// An object that a detection overlaps enough to match at the lowest threshold.
struct Candidate {
  int object;
  double overlap;
};

// Hands an image's objects to its detections, which must come by falling score within each class.
class Matcher {
 public:
  Matcher(const std::vector<Object>& objects, const Overlap& overlap)
      : objects_(objects), overlap_(overlap), taken_(objects.size()) {}

  void judge(const Result& result, Match& match) {
    find_candidates(result);
    for (int size_range = 0; size_range < kSizeRanges; ++size_range) {
      const bool outside = !in_range(result.area(), size_range);
      if (candidates_.empty() && !outside) continue;
      for (int threshold = 0; threshold < kIouThresholds; ++threshold) {
        const int criterion = coco_criterion(size_range, threshold);
        const int object = best_free_object(size_range, threshold);
        if (object < 0) {
          match.ignored[criterion] = outside;
          continue;
        }
        taken_[object][criterion] = !objects_[object].crowd;
        (counts_in(objects_[object], size_range) ? match.correct : match.ignored).set(criterion);
        if (criterion == kIou50Criterion && match.correct[criterion]) match.object = object;
      }
    }
    judge_as_voc(match);
  }

 private:
  void find_candidates(const Result& result) {
    candidates_.clear();
    for (size_t index = 0; index < objects_.size(); ++index) {
      if (objects_[index].label != result.label) continue;
      const double value = overlap_(result, objects_[index]);
      if (value >= kLowestIou) candidates_.push_back({static_cast<int>(index), value});
    }
  }

  // COCO's rule: an object that counts before one that does not, then the highest overlap, then the last.
  int best_free_object(int size_range, int threshold) const {
    int best = -1;
    std::pair best_merit{false, 0.0};
    for (const Candidate& candidate : candidates_) {
      if (candidate.overlap < iou_threshold(threshold)) continue;
      if (taken_[candidate.object][coco_criterion(size_range, threshold)]) continue;
      const std::pair merit{counts_in(objects_[candidate.object], size_range), candidate.overlap};
      if (merit < best_merit) continue;
      best = candidate.object;
      best_merit = merit;
    }
    return best;
  }

  // VOC's rule: the first object of highest overlap decides, even if it is taken. VOC has no crowds; here
  // one excuses a detection that would otherwise be false.
  void judge_as_voc(Match& match) {
    const Candidate* best = nullptr;
    bool in_crowd = false;
    for (const Candidate& candidate : candidates_) {
      if (objects_[candidate.object].crowd) {
        in_crowd = true;
      } else if (best == nullptr || candidate.overlap > best->overlap) {
        best = &candidate;
      }
    }
    if (best == nullptr || taken_[best->object][kVocCriterion]) {
      match.ignored[kVocCriterion] = in_crowd;
    } else if (counts_in(objects_[best->object], kAnySize)) {
      taken_[best->object].set(kVocCriterion);
      match.correct.set(kVocCriterion);
    } else {
      match.ignored.set(kVocCriterion);
    }
  }

  const std::vector<Object>& objects_;
  const Overlap& overlap_;
  std::vector<Criteria> taken_;
  std::vector<Candidate> candidates_;
};

}  // namespace

bool counts_in(const Object& object, int size_range) {
  return !object.ignored() && in_range(object.area, size_range);
}

std::vector<Match> match_image(const ImageRecord& image, const std::vector<Result>& results, size_t classes,
                               int max_detections, const Overlap& overlap) {
  std::vector<int> order(results.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, [&](int a, int b) {
    if (results[a].label != results[b].label) return results[a].label < results[b].label;
    return results[a].score > results[b].score;
  });

  const std::vector<bool> known =
      image.coverage ? known_classes(*image.coverage, image.objects, classes) : std::vector<bool>();
  Matcher matcher(image.objects, overlap);
  std::vector<Match> matches;
  matches.reserve(results.size());
  for (const int index : order) {
    const Result& result = results[index];
    const int rank = !matches.empty() && matches.back().label == result.label ? matches.back().rank + 1 : 0;
    if (rank >= max_detections) continue;
    matches.push_back({.score = result.score, .label = result.label, .rank = rank, .result = index});
    matcher.judge(result, matches.back());
    // LVIS's rule: where the image may hold an object of the class that has no box, no detection is false.
    if (image.coverage && !known[result.label]) matches.back().ignored = ~matches.back().correct;
  }
  return matches;
}

}  // namespace frcnn
