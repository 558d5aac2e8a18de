#include "detection/report/html_report.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "detection/report/chart.h"
#include "detection/report/html.h"
#include "detection/report/metrics_file.h"

namespace frcnn {
namespace {

std::string section(std::string_view heading, std::string_view note, const std::string& content) {
  return content.empty() ? "" : fmt::format("<h2>{}</h2><p>{}</p>\n{}\n", heading, note, content);
}

std::string grid(const std::string& cards) { return fmt::format(R"(<div class="grid">{}</div>)", cards); }

std::string metric_tiles(const Evaluation& evaluation) {
  const auto tile = [](const char* name, std::optional<double> share) {
    return fmt::format(R"(<div class="card">{}<b>{}</b></div>)", name, percent(share));
  };
  return fmt::format(R"(<div class="tiles">{}</div>)",
                     tile("AP", evaluation.ap) + tile("AP50", evaluation.ap50) +
                         tile("AP75", evaluation.ap75) + tile("AR", evaluation.ar100) +
                         tile("Best F1", evaluation.best_f1.value_or(evaluation.shared).f1()) +
                         tile("VOC 11-point", evaluation.voc_11_point) +
                         tile("VOC all-point", evaluation.voc_all_points));
}

std::string headline(const ReportInput& input) {
  const Evaluation& evaluation = input.evaluation;
  return fmt::format("<p>Split {}: {} images, {} objects, {} classes. Metrics are in percent, by {}.</p>{}",
                     escape_html(input.split.name), evaluation.images, evaluation.outcomes.objects,
                     input.classes.size(), words_for(evaluation.measure).overlap, metric_tiles(evaluation));
}

std::string training_charts(const std::vector<MetricsRow>& rows) {
  const auto series = [&](const std::string& name, double factor = 1) {
    Series found{name};
    for (const MetricsRow& row : rows) {
      const double value = row.value(name);
      if (std::isfinite(value)) found.points.push_back({static_cast<double>(row.step), factor * value});
    }
    return found;
  };
  const auto chart = [](const char* title, std::vector<Series> lines, std::optional<double> y_max = {}) {
    return chart_html({title, "step", std::move(lines), y_max});
  };
  if (rows.empty()) return "";
  std::vector<Series> losses;
  if (const auto first = std::ranges::find(rows, kTrainRow, &MetricsRow::kind); first != rows.end()) {
    for (const MetricsRow::Value& value : first->values) {
      if (value.name.ends_with("loss")) losses.push_back(series(value.name));
    }
  }
  losses.push_back(series("val_loss"));
  std::vector metrics{series("AP", 100), series("AP50", 100), series("AP75", 100)};
  for (const char* name : kShapeApNames) {
    if (Series of_shapes = series(name, 100); !of_shapes.points.empty())
      metrics.push_back(std::move(of_shapes));
  }
  return grid(chart("Loss", losses) + chart("Validation", metrics, 100) +
              chart("Images a second", {series("images_per_s")}) + chart("Learning rate", {series("lr")}) +
              chart("Gradient norm", {series("gradient_norm")}) +
              chart("Percent of time waiting for data", {series("data_wait_share", 100)}, 100));
}

std::string precision_recall_chart(const Evaluation& evaluation) {
  const auto series = [](const std::string& name, const Metrics& metrics) {
    Series curve{name};
    for (const double precision : metrics.precision_by_recall) {
      curve.points.push_back({static_cast<double>(curve.points.size()), 100 * precision});
    }
    return curve;
  };
  Chart chart{"Precision at IoU 0.5", "recall", {series("mean of classes", evaluation)}, 100};
  for (const ClassEvaluation& of_class : evaluation.per_class) {
    if (of_class.ap) chart.series.push_back(series(of_class.name, of_class));
  }
  if (chart.series.size() > kDistinctSeries) chart.series.resize(1);  // The table of classes has each curve.
  return chart_html(chart);
}

std::string errors_card(const Evaluation& evaluation) {
  const Outcomes& outcomes = evaluation.outcomes;
  int most = 1;
  for (const ErrorField& field : kErrorFields) most = std::max(most, outcomes.*field.count);
  std::string rows;
  for (const ErrorField& field : kErrorFields) {
    const int count = outcomes.*field.count;
    rows += fmt::format(
        R"(<tr><th>{}</th><td>{}</td><td class="bar"><div style="width:{:.1f}%"></div></td></tr>)",
        field.title, count, 100.0 * count / most);
  }
  return fmt::format(
      R"(<div class="card"><h3>Errors</h3><table class="rows"><tbody>{}</tbody></table>)"
      "<p>Found {} of {} objects, with {} false detections: precision {}, recall {}.</p></div>",
      rows, outcomes.correct, outcomes.objects, outcomes.false_detections(),
      percent(evaluation.shared.precision()), percent(evaluation.shared.recall()));
}

std::string sizes_card(const Evaluation& evaluation) {
  const auto row = [](const char* size, std::optional<double> ap, std::optional<double> ar) {
    return fmt::format("<tr><th>{}</th><td>{}</td><td>{}</td></tr>", size, percent(ap), percent(ar));
  };
  return fmt::format(
      R"(<div class="card"><h3>Object sizes</h3><table class="rows">)"
      "<thead><tr><th>pixels</th><th>AP</th><th>AR</th></tr></thead><tbody>{}{}{}</tbody></table></div>",
      row("small, to 32 &times; 32", evaluation.ap_small, evaluation.ar_small),
      row("medium, to 96 &times; 96", evaluation.ap_medium, evaluation.ar_medium),
      row("large", evaluation.ap_large, evaluation.ar_large));
}

std::string class_table(const Evaluation& evaluation) {
  std::vector<const ClassEvaluation*> classes;
  classes.reserve(evaluation.per_class.size());
  for (const ClassEvaluation& of_class : evaluation.per_class) classes.push_back(&of_class);
  std::ranges::stable_sort(classes, {},
                           [](const Metrics* metrics) { return metrics->ap.value_or(INFINITY); });

  std::string rows;
  for (const ClassEvaluation* of_class : classes) {
    rows += fmt::format(R"(<tr><th title="{0}">{0}</th><td>{1}</td>)", escape_html(of_class->name),
                        of_class->objects);
    for (const auto metric : {&Metrics::ap, &Metrics::ap50, &Metrics::ap75, &Metrics::ap_small,
                              &Metrics::ap_medium, &Metrics::ap_large, &Metrics::ar100}) {
      rows += fmt::format("<td>{}</td>", percent(of_class->*metric));
    }
    const OperatingPoint best = of_class->best_f1.value_or(OperatingPoint());
    rows += fmt::format(R"(<td>{}</td><td>{}</td><td title="precision {}, recall {}">{}</td>)",
                        percent(of_class->shared.precision()), percent(of_class->shared.recall()),
                        percent(best.precision()), percent(best.recall()), threshold_text(of_class->best_f1));
    rows +=
        fmt::format("<td>{}</td><td>{}</td><td>{}</td></tr>\n", percent(of_class->shared.count_bias()),
                    threshold_text(of_class->unbiased_count), sparkline_html(of_class->precision_by_recall));
  }
  return fmt::format(
      R"(<div class="card"><table class="rows"><thead><tr><th>class</th><th>objects</th>)"
      "<th>AP</th><th>AP50</th><th>AP75</th><th>small</th><th>medium</th><th>large</th>"
      "<th>AR</th><th>precision</th><th>recall</th><th>best score</th><th>count bias</th>"
      "<th>score to count</th><th>precision by recall</th></tr></thead><tbody>{}</tbody></table></div>",
      rows);
}

// The table has no cell for a cause, so its sums are not the panel's counts.
std::string confusion_note(const Evaluation& evaluation) {
  const Outcomes& outcomes = evaluation.outcomes;
  const int nothing = static_cast<int>(evaluation.per_class.size());
  int confused = 0;
  for (const auto& [cell, count] : evaluation.confusion) {
    if (cell.truth != cell.predicted && cell.truth != nothing && cell.predicted != nothing) confused += count;
  }
  const int unfound = outcomes.objects - outcomes.correct - confused;
  return fmt::format(
      "A row is what is there, and a column is what was detected, at the score of the Errors panel. "
      "The column <em>nothing</em> has {} objects: the {} missed, and {} with only a poorly placed "
      "detection. "
      "The row <em>nothing</em> has {} detections: {} on background, {} poorly located, {} duplicate, and {} "
      "of a "
      "wrong class on an object that already has its cell. The other {} of a wrong class lie between two "
      "classes.",
      unfound, outcomes.missed, unfound - outcomes.missed, outcomes.false_detections() - confused,
      outcomes.background, outcomes.poor_location, outcomes.duplicate, outcomes.wrong_class - confused,
      confused);
}

}  // namespace

void write_report(const fs::path& file, const ReportInput& input) {
  const Evaluation& evaluation = input.evaluation;
  const bool is_at_best_f1 =
      evaluation.best_f1 && evaluation.best_f1->score_threshold == evaluation.outcome_threshold;
  const std::string counted =
      fmt::format("Errors are counted at IoU 0.5, for the detections from score {:.3f}{}.",
                  evaluation.outcome_threshold, is_at_best_f1 ? ", which gives the best F1" : "");
  std::string body = headline(input);
  body += section("Training", "", training_charts(read_metrics(input.metrics)));
  body +=
      section("Where it fails", counted,
              grid(errors_card(evaluation) + precision_recall_chart(evaluation) + sizes_card(evaluation)));
  body +=
      section("Classes",
              "The weakest come first. Precision, recall and the count's bias are at the score of the Errors "
              "panel. For that class alone, <em>best score</em> is the threshold with the best F1, and "
              "<em>score to count</em> gives as many detections as there are objects.",
              class_table(evaluation));
  for (const Evaluation& of_shape : evaluation.of_shapes) {
    if (!of_shape.ap) continue;
    const MeasureWords& words = words_for(of_shape.measure);
    std::string heading = words.shapes;
    heading.front() = static_cast<char>(std::toupper(heading.front()));
    body +=
        section(heading,
                fmt::format("Here a match goes by {}, and errors are counted from score {:.3f}.",
                            words.overlap, of_shape.outcome_threshold),
                metric_tiles(of_shape) +
                    grid(errors_card(of_shape) + precision_recall_chart(of_shape) + sizes_card(of_shape)) +
                    class_table(of_shape));
  }
  body +=
      section("Thresholds",
              "<em>Count</em> is the number of detections, and <em>count error</em> the sum of each image's "
              "miscount of each class. Both are in percent of the objects, so a count of 100 is unbiased.",
              threshold_charts_html(evaluation));
  body += section("Confusion", confusion_note(evaluation), confusion_table_html(evaluation));
  body += section("Worst images", "By false detections plus objects not found.", worst_images_html(input));
  body += section("Labels to check",
                  "Confident detections that have no box, or a box of another class; the likeliest faults "
                  "come first. <code>frcnn eval --json</code> lists more.",
                  suspect_labels_html(input));
  write_file(file, html_page(input.title, body));
}

}  // namespace frcnn
