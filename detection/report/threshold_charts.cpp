#include <fmt/core.h>

#include <algorithm>

#include "detection/report/chart.h"
#include "detection/report/html_report.h"

namespace frcnn {
namespace {

constexpr size_t kMostCharts = 100;
constexpr size_t kMostChartsInSight = 6;
constexpr double kTopPercent = 150;

std::string threshold_chart(const Thresholds& thresholds, const std::string& name) {
  Chart chart{fmt::format("{}: best F1 at {}, unbiased count at {}", name, threshold_text(thresholds.best_f1),
                          threshold_text(thresholds.unbiased_count)),
              "score threshold",
              {},
              kTopPercent};
  for (const PointField& field : kPointFields) {
    const bool is_bias = field.value == &OperatingPoint::count_bias;  // A chart has no negative values.
    Series& series = chart.series.emplace_back(Series{is_bias ? "count" : field.title});
    for (const OperatingPoint& point : thresholds.by_threshold) {
      const std::optional<double> share = (point.*field.value)();
      const double y = 100 * (share.value_or(0) + (is_bias ? 1 : 0));
      if (share && y <= kTopPercent) series.points.push_back({point.score_threshold, y});
    }
  }
  return chart_html(chart);
}

}  // namespace

std::string threshold_charts_html(const Evaluation& evaluation) {
  std::vector<const ClassEvaluation*> classes;
  for (const ClassEvaluation& of_class : evaluation.per_class) {
    if (of_class.objects > 0) classes.push_back(&of_class);
  }
  if (classes.empty()) return "";
  std::ranges::stable_sort(classes, std::greater(), &ClassEvaluation::objects);
  classes.resize(evaluation.per_class.size() == 1 ? 0 : std::min(classes.size(), kMostCharts));

  std::string in_sight = threshold_chart(evaluation, "All classes"), folded;
  for (size_t charts = 1; const ClassEvaluation* of_class : classes)
    (++charts <= kMostChartsInSight ? in_sight : folded) += threshold_chart(*of_class, of_class->name);
  std::string html = fmt::format(R"(<div class="grid">{}</div>)", in_sight);
  if (folded.empty()) return html;
  return fmt::format(R"({}<details><summary>More classes</summary><div class="grid">{}</div></details>)",
                     html, folded);
}

}  // namespace frcnn
