#include "detection/report/chart.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cmath>

#include "detection/report/html.h"

namespace frcnn {
namespace {

using Points = std::vector<Series::Point>;

constexpr std::array<const char*, kDistinctSeries> kColours{
    "#1c2330", "#2563c9", "#e07b12", "#18965a", "#c8443c", "#8a55c9", "#12a5b8", "#d356a0", "#8a7a1e"};
constexpr size_t kMaxPoints = 300;
constexpr size_t kMaxMarkedPoints = 30;

// The plot's edges in the SVG's units.
constexpr double kLeft = 46;
constexpr double kRight = 340;
constexpr double kTop = 8;
constexpr double kBottom = 190;

// An axis from 0 to a whole number of round intervals.
struct Axis {
  double interval;
  int intervals;

  double share(double value) const { return std::clamp(value / interval / intervals, 0.0, 1.0); }
};

Axis axis_to(double largest) {
  constexpr int kMostIntervals = 5;
  if (!std::isnormal(largest)) largest = 1;
  const double decade = std::pow(10.0, std::floor(std::log10(largest / kMostIntervals)));
  for (const double factor : {1.0, 2.0, 5.0}) {
    const int intervals = static_cast<int>(std::ceil(largest / (factor * decade) - 1e-9));
    if (intervals <= kMostIntervals) return {factor * decade, intervals};
  }
  return {10 * decade, static_cast<int>(std::ceil(largest / (10 * decade)))};
}

Points averaged(const Points& points) {
  const size_t group = (points.size() + kMaxPoints - 1) / kMaxPoints;
  Points means;
  for (size_t start = 0; start < points.size(); start += group) {
    const size_t count = std::min(group, points.size() - start);
    Series::Point sum{0, 0};
    for (size_t i = start; i < start + count; ++i) sum = {sum.x + points[i].x, sum.y + points[i].y};
    means.push_back({sum.x / count, sum.y / count});
  }
  return means;
}

// The highest value, unless a few stand so far above the rest that they would flatten the curve.
double top_of(const Points& points) {
  std::vector<double> values;
  values.reserve(points.size());
  for (const Series::Point& point : points) values.push_back(point.y);
  std::ranges::sort(values);
  const double usual = values[values.size() * 19 / 20];
  return usual > 0 ? std::min(values.back(), 2 * usual) : values.back();
}

double x_position(const Axis& axis, double x) { return std::lerp(kLeft, kRight, axis.share(x)); }
double y_position(const Axis& axis, double y) { return std::lerp(kBottom, kTop, axis.share(y)); }

std::string grid_svg(const Axis& x_axis, const Axis& y_axis) {
  std::string svg;
  for (int tick = 0; tick <= y_axis.intervals; ++tick) {
    const double value = tick * y_axis.interval;
    svg += fmt::format(R"(<line x1="{0}" x2="{1}" y1="{2:.1f}" y2="{2:.1f}"/>)"
                       R"(<text x="{0}" y="{2:.1f}" dx="-5" dy="4" text-anchor="end">{3:.4g}</text>)",
                       kLeft, kRight, y_position(y_axis, value), value);
  }
  for (int tick = 0; tick <= x_axis.intervals; ++tick) {
    const double value = tick * x_axis.interval;
    svg += fmt::format(R"(<text x="{:.1f}" y="{}" dy="15" text-anchor="middle">{:.7g}</text>)",
                       x_position(x_axis, value), kBottom, value);
  }
  return svg;
}

std::string line_svg(const Points& points, const Axis& x_axis, const Axis& y_axis, const char* colour) {
  std::string corners;
  std::string marks;
  for (const Series::Point& point : points) {
    const double x = x_position(x_axis, point.x);
    const double y = y_position(y_axis, point.y);
    corners += fmt::format("{:.1f},{:.1f} ", x, y);
    if (points.size() > kMaxMarkedPoints) continue;
    marks += fmt::format(R"(<circle cx="{:.1f}" cy="{:.1f}" r="2"><title>{:.4g} at {}</title></circle>)", x,
                         y, point.y, point.x);
  }
  return fmt::format(R"(<g stroke="{0}" fill="{0}"><polyline points="{1}"/>{2}</g>)", colour, corners, marks);
}

}  // namespace

std::string chart_html(const Chart& chart) {
  std::vector<Series> shown;
  Series::Point largest{0, 0};
  for (const auto& [name, points] : chart.series) {
    if (points.empty()) continue;
    shown.push_back({name, averaged(points)});
    largest = {std::max(largest.x, points.back().x), std::max(largest.y, top_of(shown.back().points))};
  }
  if (shown.empty()) return "";
  const Axis x_axis = axis_to(largest.x);
  const Axis y_axis = axis_to(chart.y_max.value_or(largest.y));

  std::string lines;
  std::string legend;
  for (size_t index = 0; index < shown.size(); ++index) {
    const char* colour = kColours[index % kColours.size()];
    lines.insert(0, line_svg(shown[index].points, x_axis, y_axis, colour));  // The first lies on top.
    if (chart.series.size() == 1) continue;
    legend += fmt::format(R"(<span><i style="background:{}"></i>{}</span>)", colour,
                          escape_html(shown[index].name));
  }
  return fmt::format(R"(<div class="card"><h3>{0}</h3>)"
                     R"(<svg class="chart" viewBox="0 0 364 224" role="img" aria-label="{0}">{1}{2})"
                     R"(<text x="{3}" y="220" text-anchor="middle">{4}</text></svg>)"
                     R"(<div class="legend">{5}</div></div>)",
                     escape_html(chart.title), grid_svg(x_axis, y_axis), lines, (kLeft + kRight) / 2,
                     escape_html(chart.x_label), legend);
}

std::string sparkline_html(const std::vector<double>& shares) {
  if (shares.size() < 2) return "";
  std::string corners;
  for (size_t i = 0; i < shares.size(); ++i) {
    const bool on_plateau =
        i > 0 && i + 1 < shares.size() && shares[i - 1] == shares[i] && shares[i] == shares[i + 1];
    if (on_plateau) continue;
    corners += fmt::format("{},{:.1f} ", 100 * i / (shares.size() - 1), std::lerp(23.0, 1.0, shares[i]));
  }
  return fmt::format(R"(<svg class="spark" viewBox="0 0 100 24"><polyline points="{}"/></svg>)", corners);
}

}  // namespace frcnn
