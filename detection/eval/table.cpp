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

std::string error_counts(const Outcomes& outcomes) {
  std::vector<std::string> counts;
  counts.reserve(kErrorFields.size());
  for (const ErrorField& field : kErrorFields) {
    counts.push_back(fmt::format("{} {}", outcomes.*field.count, field.title));
  }
  return join(counts, ", ");
}

std::string threshold_row(const ClassEvaluation& of_class) {
  const OperatingPoint best = of_class.best_f1.value_or(OperatingPoint());
  return fmt::format("{:>10}{:>8}{:>16}{:>11}{:>8}  {}", percent(of_class.shared.precision()),
                     percent(of_class.shared.recall()),
                     of_class.best_f1 ? fmt::format("{:.3f}", best.score_threshold) : "-",
                     percent(best.precision()), percent(best.recall()), printable(of_class.name));
}

}  // namespace

std::string percent(std::optional<double> share) { return share ? fmt::format("{:.1f}", 100 * *share) : "-"; }

std::string to_table(const Evaluation& evaluation) {
  const Outcomes& outcomes = evaluation.outcomes;
  std::vector<std::string> lines{"    AP   AP50   AP75     AR  objects  class"};
  for (const ClassEvaluation& of_class : evaluation.per_class) {
    lines.push_back(row(of_class, of_class.objects, of_class.name));
  }
  lines.insert(
      lines.end(),
      {row(evaluation, outcomes.objects, fmt::format("all classes, {} images", evaluation.images)), "",
       by_size("AP", evaluation.ap_small, evaluation.ap_medium, evaluation.ap_large),
       by_size("AR", evaluation.ar_small, evaluation.ar_medium, evaluation.ar_large),
       fmt::format("AR by detections of a class: {} with 1, {} with 10, {} with {}", percent(evaluation.ar1),
                   percent(evaluation.ar10), percent(evaluation.ar100), evaluation.max_detections),
       fmt::format("VOC AP: {} at 11 points, {} at all points", percent(evaluation.voc_11_point),
                   percent(evaluation.voc_all_points)),
       fmt::format("{}F1: {} from score {:.3f}, with precision {} and recall {}",
                   evaluation.best_f1_score_threshold ? "Best " : "", percent(outcomes.f1()),
                   evaluation.outcome_threshold, percent(outcomes.precision()), percent(outcomes.recall())),
       "Errors there: " + error_counts(outcomes), "",
       " precision  recall  own best score  precision  recall  class"});
  for (const ClassEvaluation& of_class : evaluation.per_class) {
    if (of_class.objects > 0) lines.push_back(threshold_row(of_class));
  }
  return join(lines, "\n");
}

}  // namespace frcnn
