#include "detection/eval/errors.h"

#include <algorithm>
#include <cmath>

namespace frcnn {
namespace {

constexpr double kForegroundIou = 0.5;
constexpr double kNeighbourIou = 0.3;
constexpr double kBackgroundIou = 0.1;

// Why a detection is false, and the object that it was aimed at, or -1.
struct ErrorType {
  int Outcomes::* kind;
  int object;
  double iou = 0;
};

ErrorType error_type_of(const Result& result, const std::vector<Object>& objects, const Overlap& overlap) {
  struct Nearest {
    int object = -1;
    double iou = 0;
  };
  Nearest own;
  Nearest other;
  for (size_t index = 0; index < objects.size(); ++index) {
    if (objects[index].crowd) continue;
    Nearest& nearest = objects[index].label == result.label ? own : other;
    const double iou = overlap(result, objects[index]);
    if (iou > nearest.iou) nearest = {static_cast<int>(index), iou};
  }
  if (own.iou >= kForegroundIou) return {&Outcomes::duplicate, own.object};
  if (other.iou >= kForegroundIou) return {&Outcomes::wrong_class, other.object};
  if (own.iou >= kBackgroundIou) return {&Outcomes::poor_location, own.object, own.iou};
  if (other.iou >= kBackgroundIou) return {&Outcomes::poor_location, other.object, other.iou};
  return {&Outcomes::background, -1};
}

}  // namespace

ImageErrors analyse_errors(const std::vector<Object>& objects, const std::vector<Result>& results,
                           const std::vector<Match>& matches, double min_score, int no_class,
                           const Overlap& overlap) {
  ImageErrors errors{.found = std::vector<bool>(objects.size(), false)};
  std::vector<int> predicted(objects.size(), no_class);
  std::vector<bool> aimed_at(objects.size(), false);
  std::vector<const Match*> false_positives;
  for (const Match& match : matches) {
    if (match.score < min_score || match.ignored[kIou50Criterion]) continue;
    if (match.correct[kIou50Criterion]) {
      errors.judged.push_back({match.result, &Outcomes::correct});
      errors.found[match.object] = true;
      predicted[match.object] = match.label;
    } else {
      false_positives.push_back(&match);
    }
  }

  // An object that was not found is confused with the highest score of another class on it.
  std::ranges::stable_sort(false_positives, std::greater{}, &Match::score);
  for (const Match* match : false_positives) {
    const Result& result = results[match->result];
    const auto [kind, object, iou] = error_type_of(result, objects, overlap);
    // A neighbour that has been found in its own right does not explain the detection.
    if (kind == &Outcomes::background ||
        (kind == &Outcomes::poor_location && errors.found[object] && iou < kNeighbourIou))
      errors.suspects.push_back({.result = result, .suspicion = result.score * (1 - iou / 2)});
    errors.judged.push_back({match->result, kind});
    if (object >= 0) aimed_at[object] = true;
    if (kind == &Outcomes::wrong_class && predicted[object] == no_class &&
        counts_in(objects[object], kAnySize)) {
      predicted[object] = match->label;
      // A model that sees an object is seldom sure of the wrong class.
      const int labelled = objects[object].label;
      const double suspicion = std::pow(result.score, 0.25);
      errors.suspects.push_back({result, labelled, suspicion});
    } else {
      errors.confusions.push_back({no_class, match->label});
    }
  }

  for (const JudgedResult& judged : errors.judged) ++(errors.outcomes.*judged.kind);
  for (size_t object = 0; object < objects.size(); ++object) {
    if (!counts_in(objects[object], kAnySize)) continue;
    ++errors.outcomes.objects;
    if (!errors.found[object] && !aimed_at[object]) ++errors.outcomes.missed;
    errors.confusions.push_back({objects[object].label, predicted[object]});
  }
  return errors;
}

}  // namespace frcnn
