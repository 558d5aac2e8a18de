#include "detection/report/metrics_file.h"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <cmath>
#include <optional>

#include "common/log.h"
#include "common/text.h"

namespace frcnn {
namespace {

constexpr uint64_t kMaxFileBytes = uint64_t{1} << 32;

std::optional<MetricsRow> parse_row(const std::string& line) {
  auto json = nlohmann::ordered_json::parse(line, nullptr, /*allow_exceptions=*/false);
  if (!json.is_object() || !json["kind"].is_string() || !json["step"].is_number_integer() ||
      !json["time"].is_number()) {
    return std::nullopt;
  }
  MetricsRow row{json["kind"].get<std::string>(), json["step"].get<int>(), json["time"].get<double>()};
  for (auto field = json.begin(); field != json.end(); ++field) {
    if (field.key() == "kind" || field.key() == "step" || field.key() == "time") continue;
    row.values.push_back({field.key(), field->is_number() ? field->get<double>() : NAN});
  }
  return row;
}

}  // namespace

double MetricsRow::value(std::string_view name) const {
  const auto found = std::ranges::find(values, name, &Value::name);
  return found == values.end() ? NAN : found->number;
}

std::string to_json_line(const MetricsRow& row) {
  std::string line =
      fmt::format(R"({{"kind":{},"step":{},"time":{:.3f})", json_string(row.kind), row.step, row.time);
  for (const auto& [name, number] : row.values) {
    line +=
        fmt::format(",{}:{}", json_string(name), std::isfinite(number) ? fmt::format("{}", number) : "null");
  }
  return line + "}\n";
}

std::vector<MetricsRow> read_metrics(const fs::path& file) {
  if (!fs::exists(file)) return {};
  const std::vector<std::string> lines = split(read_file(file, kMaxFileBytes), '\n');
  std::vector<MetricsRow> rows;
  int damaged = 0;
  for (const std::string& line : lines) {
    if (std::optional<MetricsRow> row = parse_row(line)) {
      rows.push_back(std::move(*row));
    } else if (&line != &lines.back() && !trim(line).empty()) {
      ++damaged;
    }
  }
  if (damaged > 0) log_warning("{}: left out {} damaged lines", file.string(), damaged);
  return rows;
}

}  // namespace frcnn
