#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <numeric>

#include "detection/report/html.h"
#include "detection/report/html_report.h"

namespace frcnn {
namespace {

constexpr size_t kMaxClassesShown = 20;
constexpr const char* kGreen = "24,150,90";
constexpr const char* kRed = "200,68,60";
constexpr const char* kGrey = "120,128,140";

// The rows of the matrix, which are also its columns.
struct Layout {
  std::vector<std::string> headings;  // HTML
  std::vector<size_t> row_of_label;   // also of the label that stands for no class
};

std::vector<size_t> labels_to_show(const Evaluation& evaluation) {
  std::vector<size_t> labels(evaluation.per_class.size());
  std::iota(labels.begin(), labels.end(), 0);
  if (labels.size() <= kMaxClassesShown + 1) return labels;
  std::vector<int> errors(labels.size() + 1);
  for (const auto& [cell, count] : evaluation.confusion) {
    if (cell.truth == cell.predicted) continue;
    errors[cell.truth] += count;
    errors[cell.predicted] += count;
  }
  std::ranges::stable_sort(labels, [&](size_t a, size_t b) { return errors[a] > errors[b]; });
  labels.resize(kMaxClassesShown);
  return labels;
}

Layout layout_of(const Evaluation& evaluation) {
  const size_t classes = evaluation.per_class.size();
  const std::vector<size_t> shown = labels_to_show(evaluation);
  Layout layout{.row_of_label = std::vector<size_t>(classes, shown.size())};
  for (const size_t label : shown) {
    layout.row_of_label[label] = layout.headings.size();
    layout.headings.push_back(escape_html(evaluation.per_class[label].name));
  }
  if (shown.size() < classes) {
    layout.headings.push_back(fmt::format("<em>{} other classes</em>", classes - shown.size()));
  }
  layout.row_of_label.push_back(layout.headings.size());
  layout.headings.emplace_back("<em>nothing</em>");
  return layout;
}

// Shaded by its share of the row.
std::string cell_html(int count, int row_total, const char* colour) {
  if (count == 0) return "<td></td>";
  return fmt::format(R"html(<td style="background:rgba({},{:.2f})">{}</td>)html", colour,
                     0.08 + 0.55 * std::sqrt(1.0 * count / row_total), count);
}

}  // namespace

std::string confusion_table_html(const Evaluation& evaluation) {
  const auto [headings, row_of_label] = layout_of(evaluation);
  std::vector counts(headings.size(), std::vector<int>(headings.size()));
  for (const auto& [cell, count] : evaluation.confusion) {
    counts[row_of_label[cell.truth]][row_of_label[cell.predicted]] += count;
  }
  std::string head;
  std::string body;
  for (size_t row = 0; row < headings.size(); ++row) {
    head += fmt::format("<th><span>{}</span></th>", headings[row]);
    body += fmt::format("<tr><th>{}</th>", headings[row]);
    const int total = std::accumulate(counts[row].begin(), counts[row].end(), 0);
    // The other classes' own cell also holds their confusions with each other.
    const char* diagonal = std::ranges::count(row_of_label, row) == 1 ? kGreen : kGrey;
    for (size_t column = 0; column < headings.size(); ++column) {
      body += cell_html(counts[row][column], total, row == column ? diagonal : kRed);
    }
    body += "</tr>\n";
  }
  return fmt::format(R"(<div class="card"><table class="matrix"><thead><tr><th></th>{}</tr></thead>)"
                     "<tbody>{}</tbody></table></div>",
                     head, body);
}

}  // namespace frcnn
