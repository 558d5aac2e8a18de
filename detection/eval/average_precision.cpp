#include "detection/eval/average_precision.h"

#include <algorithm>
#include <numeric>

namespace frcnn {
namespace {

constexpr int kCocoRecallSteps = 100;
constexpr int kVocRecallSteps = 10;
constexpr int kIou75Threshold = 5;

double sum(const std::vector<double>& values) { return std::accumulate(values.begin(), values.end(), 0.0); }
double mean(const std::vector<double>& values) { return sum(values) / static_cast<double>(values.size()); }

// Element i is the highest precision at which at least i + 1 objects are found.
std::vector<double> precision_envelope(const std::vector<Match>& ranked, int criterion) {
  std::vector<double> envelope;
  double counted = 0;
  for (const Match& match : ranked) {
    counted += match.ignored[criterion] ? 0 : 1;
    if (match.correct[criterion]) envelope.push_back(static_cast<double>(envelope.size() + 1) / counted);
  }
  for (size_t found = envelope.size(); found > 1; --found) {
    envelope[found - 2] = std::max(envelope[found - 2], envelope[found - 1]);
  }
  return envelope;
}

// The envelope at `steps` + 1 even recalls, rounded as numpy rounds them: 35 * 0.01 is above 35 / 100.
std::vector<double> sample(const std::vector<double>& envelope, int objects, int steps) {
  std::vector<double> precisions(steps + 1, 0.0);
  size_t index = 0;
  for (int step = 0; step <= steps; ++step) {
    const double recall = step * (1.0 / steps);
    while (index < envelope.size() && static_cast<double>(index + 1) / objects < recall) ++index;
    if (index < envelope.size()) precisions[step] = envelope[index];
  }
  return precisions;
}

// Means over the IoU thresholds; empty without objects of the size.
struct RangeMetrics {
  std::optional<double> ap, ar;
};

RangeMetrics range_metrics(const std::vector<Match>& ranked, int size_range, int objects) {
  if (objects == 0) return {};
  double ap = 0;
  double found = 0;
  for (int threshold = 0; threshold < kIouThresholds; ++threshold) {
    const std::vector<double> envelope = precision_envelope(ranked, coco_criterion(size_range, threshold));
    ap += mean(sample(envelope, objects, kCocoRecallSteps));
    found += static_cast<double>(envelope.size());
  }
  return {ap / kIouThresholds, found / objects / kIouThresholds};
}

double average_recall(const std::vector<Match>& ranked, int objects, int detections_per_image) {
  double found = 0;
  for (const Match& match : ranked) {
    if (match.rank >= detections_per_image || match.correct.none()) continue;
    for (int threshold = 0; threshold < kIouThresholds; ++threshold) {
      found += match.correct[coco_criterion(kAnySize, threshold)] ? 1 : 0;
    }
  }
  return found / objects / kIouThresholds;
}

}  // namespace

Metrics class_metrics(const std::vector<Match>& ranked, const CountBySize& objects) {
  const int total = objects[kAnySize];
  if (total == 0) return {};
  const auto range = [&](int size_range) { return range_metrics(ranked, size_range, objects[size_range]); };
  const auto curve = [&](int threshold) {
    return sample(precision_envelope(ranked, coco_criterion(kAnySize, threshold)), total, kCocoRecallSteps);
  };
  const auto recall = [&](int threshold) {
    return static_cast<double>(precision_envelope(ranked, coco_criterion(kAnySize, threshold)).size()) /
           total;
  };
  const std::array ranges{range(kAnySize), range(kSmall), range(kMedium), range(kLarge)};
  const std::vector<double> curve50 = curve(0);
  const std::vector<double> voc = precision_envelope(ranked, kVocCriterion);
  return {.ap = ranges[kAnySize].ap,
          .ap50 = mean(curve50),
          .ap75 = mean(curve(kIou75Threshold)),
          .ap_small = ranges[kSmall].ap,
          .ap_medium = ranges[kMedium].ap,
          .ap_large = ranges[kLarge].ap,
          .ar1 = average_recall(ranked, total, 1),
          .ar10 = average_recall(ranked, total, 10),
          .ar100 = ranges[kAnySize].ar,
          .ar_small = ranges[kSmall].ar,
          .ar_medium = ranges[kMedium].ar,
          .ar_large = ranges[kLarge].ar,
          .ar50 = recall(0),
          .ar75 = recall(kIou75Threshold),
          .voc_11_point = mean(sample(voc, total, kVocRecallSteps)),
          .voc_all_points = sum(voc) / total,
          .precision_by_recall = curve50};
}

Metrics mean_over(const std::vector<ClassEvaluation>& classes) {
  Metrics means;
  const auto average = [&](std::optional<double> Metrics::* field) {
    std::vector<double> values;
    for (const Metrics& metrics : classes) {
      if (const auto value = metrics.*field) values.push_back(*value);
    }
    if (!values.empty()) means.*field = mean(values);
  };
  for (const MetricField& field : kMetricFields) average(field.value);
  average(&Metrics::ar50);
  average(&Metrics::ar75);
  for (int step = 0; means.ap && step <= kCocoRecallSteps; ++step) {
    std::vector<double> values;
    for (const Metrics& metrics : classes) {
      if (metrics.ap) values.push_back(metrics.precision_by_recall[step]);
    }
    means.precision_by_recall.push_back(mean(values));
  }
  return means;
}

}  // namespace frcnn
