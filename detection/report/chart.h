#pragma once

#include <optional>
#include <string>
#include <vector>

namespace frcnn {

struct Series {
  struct Point {
    double x;
    double y;
  };

  std::string name;
  std::vector<Point> points;  // finite, by rising x
};

// Both axes start at 0.
struct Chart {
  std::string title;
  std::string x_label;
  std::vector<Series> series;
  std::optional<double> y_max;  // Empty fits the data, cutting off rare spikes.
};

constexpr size_t kDistinctSeries = 9;  // More than these share colours.

// A card with the chart as inline SVG, in which long series are averaged; empty if there are no points.
std::string chart_html(const Chart& chart);

// A word-sized curve of values from 0 to 1.
std::string sparkline_html(const std::vector<double>& shares);

}  // namespace frcnn
