#include "common/error.h"
#include "common/text.h"
#include "detection/eval/evaluation.h"

namespace frcnn {
namespace {

// The name comes last, so that names of any length and script leave the columns straight.
std::string row(const Metrics& metrics, int objects, const std::string& name) {
  return fmt::format("{:>6}{:>7}{:>7}{:>7}{:>9}  {}", percent(metrics.ap), percent(metrics.ap50),
                     percent(metrics.ap75), percent(metrics.ar100), objects, printable(name));
}

std::string by_size(const char* metric, std::optional<double> small, std::optional<double> medium,
                    std::optional<double> large) {
  return fmt::format("{} by size: small {}, medium {}, large {}", metric, percent(small), percent(medium),
                     percent(large));
}

std::vector<std::string> ap_lines(const Evaluation& evaluation) {
  std::vector<std::string> lines;
  if (evaluation.measure != Measure::kBoxes)
    lines.push_back(fmt::format("By {}:", words_for(evaluation.measure).overlap));
  lines.emplace_back("    AP   AP50   AP75     AR  objects  class");
  for (const ClassEvaluation& of_class : evaluation.per_class)
    lines.push_back(row(of_class, of_class.objects, of_class.name));
  lines.insert(
      lines.end(),
      {row(evaluation, evaluation.outcomes.objects, fmt::format("all classes, {} images", evaluation.images)),
       "", by_size("AP", evaluation.ap_small, evaluation.ap_medium, evaluation.ap_large)});
  return lines;
}

std::string error_counts(const Outcomes& outcomes) {
  std::vector<std::string> counts;
  counts.reserve(kErrorFields.size());
  for (const ErrorField& field : kErrorFields) {
    counts.push_back(fmt::format("{} {}", outcomes.*field.count, field.title));
  }
  return join(counts, ", ");
}

constexpr const char* kThresholdRow = "{:>10}{:>8}{:>7}{:>12}{:>13}{:>12}{:>13}  {}";

std::string threshold_row(const Thresholds& thresholds, const std::string& name) {
  const OperatingPoint& point = thresholds.shared;
  return fmt::format(kThresholdRow, percent(point.precision()), percent(point.recall()), percent(point.f1()),
                     percent(point.count_bias()), percent(point.count_error()),
                     threshold_text(thresholds.best_f1), threshold_text(thresholds.unbiased_count),
                     printable(name));
}

std::string describe_point(const OperatingPoint& point) {
  return fmt::format("{} from score {:.3f}, with precision {} and recall {}", percent(point.f1()),
                     point.score_threshold, percent(point.precision()), percent(point.recall()));
}

std::string counting_advice(const Evaluation& evaluation) {
  const std::optional<OperatingPoint>& point = evaluation.unbiased_count;
  if (!point) return "To count: no threshold is unbiased, since there are too few detections or no objects";
  return fmt::format(
      "To count: --min-score {:.3f} gives {} detections for {} objects, with a count error of {}",
      point->score_threshold, point->kept, point->objects, percent(point->count_error()));
}

}  // namespace

std::string percent(std::optional<double> share) { return share ? fmt::format("{:.1f}", 100 * *share) : "-"; }

std::string threshold_text(const std::optional<OperatingPoint>& point) {
  return point ? fmt::format("{:.3f}", point->score_threshold) : "-";
}

std::string to_table(const Evaluation& evaluation) {
  const Outcomes& outcomes = evaluation.outcomes;
  std::vector<std::string> lines = ap_lines(evaluation);
  lines.insert(
      lines.end(),
      {by_size("AR", evaluation.ar_small, evaluation.ar_medium, evaluation.ar_large),
       fmt::format("AR by detections of a class: {} with 1, {} with 10, {} with {}", percent(evaluation.ar1),
                   percent(evaluation.ar10), percent(evaluation.ar100), evaluation.max_detections),
       fmt::format("VOC AP: {} at 11 points, {} at all points", percent(evaluation.voc_11_point),
                   percent(evaluation.voc_all_points)),
       "Best F1: " + (evaluation.best_f1 ? describe_point(*evaluation.best_f1) : "no detection is correct"),
       counting_advice(evaluation), "",
       fmt::format("Errors from score {:.3f}: {}", evaluation.outcome_threshold, error_counts(outcomes)),
       fmt::format(kThresholdRow, "precision", "recall", "F1", "count bias", "count error", "best F1 at",
                   "unbiased at", "class")});
  for (const ClassEvaluation& of_class : evaluation.per_class) {
    if (of_class.objects > 0) lines.push_back(threshold_row(of_class, of_class.name));
  }
  lines.push_back(threshold_row(evaluation, "all classes"));
  for (const Evaluation& of_shape : evaluation.of_shapes) {
    if (of_shape.ap) lines.push_back("\n" + join(ap_lines(of_shape), "\n"));
  }
  return join(lines, "\n");
}

}  // namespace frcnn
