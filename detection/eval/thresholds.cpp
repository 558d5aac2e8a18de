#include "detection/eval/thresholds.h"

#include <algorithm>
#include <numeric>

namespace frcnn {
namespace {

constexpr int kCurveSteps = 100;

std::optional<double> share(int part, int whole) {
  if (whole == 0) return std::nullopt;
  return static_cast<double>(part) / whole;
}

// Keeps more and more of the ranked detections.
class Sweep {
 public:
  Sweep(const std::vector<Verdict>& ranked, int objects)
      : ranked_(ranked), point_{.objects = objects, .miscounted = objects} {}

  bool has_ended() const { return point_.kept == std::ssize(ranked_); }

  const OperatingPoint& lower_to(double threshold) {
    for (; !has_ended() && next_score() >= threshold; ++point_.kept) {
      const Verdict& verdict = ranked_[point_.kept];
      point_.correct += verdict.is_correct ? 1 : 0;
      point_.miscounted += verdict.is_surplus ? 1 : -1;
    }
    point_.score_threshold = threshold;
    return point_;
  }

  // Keeps the next score, and its equals, since no threshold parts a tie.
  const OperatingPoint& step() {
    const double score = next_score();
    lower_to(score);
    const double next = has_ended() ? std::min(score, 0.0) : next_score();
    const double midway = std::midpoint(score, next);
    return lower_to(midway > next ? midway : score);
  }

 private:
  double next_score() const { return ranked_[point_.kept].score; }

  const std::vector<Verdict>& ranked_;
  OperatingPoint point_;
};

}  // namespace

std::optional<double> OperatingPoint::precision() const { return share(correct, kept); }
std::optional<double> OperatingPoint::recall() const { return share(correct, objects); }
std::optional<double> OperatingPoint::f1() const { return share(2 * correct, kept + objects); }
std::optional<double> OperatingPoint::count_bias() const { return share(kept - objects, objects); }
std::optional<double> OperatingPoint::count_error() const { return share(miscounted, objects); }

std::vector<Verdict> verdicts_of(const std::vector<Match>& matches, const std::vector<Object>& objects) {
  std::vector<Verdict> verdicts;
  std::ptrdiff_t room = 0;
  for (const Match& match : matches) {
    if (match.ignored[kIou50Criterion]) continue;
    if (verdicts.empty() || verdicts.back().label != match.label) {
      room = std::ranges::count_if(objects, [&](const Object& object) {
        return object.label == match.label && counts_in(object, kAnySize);
      });
    }
    verdicts.push_back({match.score, match.label, match.correct[kIou50Criterion], --room < 0});
  }
  return verdicts;
}

Thresholds sweep_thresholds(const std::vector<Verdict>& ranked, int objects) {
  if (objects == 0) return {};
  Thresholds found{.by_threshold = std::vector<OperatingPoint>(kCurveSteps + 1)};
  Sweep curve(ranked, objects);
  for (int step = kCurveSteps; step >= 0; --step)
    found.by_threshold[step] = curve.lower_to(static_cast<double>(step) / kCurveSteps);

  const auto bias = [&](const OperatingPoint& point) { return std::abs(point.kept - objects); };
  for (Sweep sweep(ranked, objects); !sweep.has_ended();) {
    const OperatingPoint& point = sweep.step();
    if (point.f1() > (found.best_f1 ? found.best_f1->f1() : 0.0)) found.best_f1 = point;
    if (std::ssize(ranked) >= objects && (!found.unbiased_count || bias(point) < bias(*found.unbiased_count)))
      found.unbiased_count = point;
  }
  return found;
}

OperatingPoint operating_point(double score_threshold, const std::vector<Verdict>& ranked, int objects) {
  return Sweep(ranked, objects).lower_to(score_threshold);
}

}  // namespace frcnn
