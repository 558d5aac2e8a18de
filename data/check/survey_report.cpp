#include <nlohmann/json.hpp>

#include <algorithm>
#include <map>

#include "common/error.h"
#include "common/text.h"
#include "data/check/survey.h"
#include "data/dataset/classes.h"

namespace frcnn {
namespace {

using Json = nlohmann::ordered_json;

std::string counts_table(const Dataset& dataset, const Survey& survey) {
  size_t width = 20;
  for (const ClassInfo& entry : dataset.classes)
    width = std::max(width, std::min<size_t>(entry.name.size() + 2, 50));
  std::string text;
  const auto row = [&](const std::string& title, const auto& cell) {
    text += fmt::format("{:<{}}", title, width);
    for (const SplitCounts& split : survey.splits) text += fmt::format("{:>9}", std::invoke(cell, split));
    text += '\n';
  };
  row("", &SplitCounts::name);
  row("images", &SplitCounts::images);
  row("  without boxes", &SplitCounts::empty_images);
  row("boxes", &SplitCounts::boxes);
  row("  crowd or difficult", &SplitCounts::ignored_boxes);
  row("  most in one image", &SplitCounts::most_boxes);
  for (const auto& [title, count] : {std::pair{"masks", &SplitCounts::masks},
                                     {"with keypoints", &SplitCounts::poses},
                                     {"rotated boxes", &SplitCounts::rotated_boxes}}) {
    if (std::ranges::max(survey.splits, {}, count).*count > 0) row(title, count);
  }
  text += "boxes by class\n";
  for (size_t label = 0; label < dataset.classes.size(); ++label) {
    row("  " + printable(dataset.classes[label].name),
        [&](const SplitCounts& split) { return split.per_class[label]; });
  }
  if (const std::vector<std::string>& names = dataset.skeleton.names; !names.empty())
    text += fmt::format("\n{} keypoints: {}\n", names.size(), printable(list_some(names)));
  return text;
}

std::string shapes_text(const Survey& survey) {
  const BoxShapes& boxes = survey.boxes;
  if (boxes.count == 0) return {};
  std::string text = fmt::format("\nbox sizes: {} small, {} medium, {} large\n", boxes.by_size[0],
                                 boxes.by_size[1], boxes.by_size[2]);
  text += fmt::format("input size: short side {}, long side up to {} ({})\n", survey.input.short_side,
                      survey.input.max_side,
                      survey.config_name.empty() ? "assumed; --config names the config that you will train"
                                                 : "of " + printable(survey.config_name));
  text += "                        least       5%   median      95%     most\n";
  text += "side at input size  ";
  for (const double side : boxes.side) text += fmt::format("{:>9.0f}", side);
  text += "\nheight over width   ";
  for (const double ratio : boxes.ratio) text += fmt::format("{:>9.2f}", ratio);
  text += "\n\nanchor coverage: the best anchor has an IoU of at least";
  for (size_t step = 0; step < kCoverageIous.size(); ++step) {
    text += fmt::format("{} {} for {:.1f}%", step == 0 ? "" : ",", kCoverageIous[step],
                        100 * boxes.coverage[step]);
  }
  text += " of the boxes\n";
  if (boxes.coverage[0] < 0.9)
    text += "  many boxes fit no anchor: change input.short_side, or the anchors' sizes and ratios\n";
  if (boxes.suggested_tile > 0)
    text += fmt::format(
        "  most boxes are under {} pixels at this input size: train on tiles, with input.tile={}\n",
        kTinySide, boxes.suggested_tile);
  if (!survey.raised_limits.empty()) {
    text += fmt::format("\nlimits: for up to {} objects at once, training will set {}\n", survey.densest,
                        join(survey.raised_limits, " "));
  }
  return text;
}

std::string fields_text(const UnusedFields& fields) {
  std::string text;
  for (const bool harmless : {true, false}) {
    std::vector<std::string> names;
    for (const auto& [name, field] : fields) {
      if (field.is_harmless == harmless) names.push_back(fmt::format("{} ({})", name, field.shapes));
    }
    if (!names.empty())
      text += fmt::format("  {}: {}\n", harmless ? "harmless" : "of unknown meaning", join(names, ", "));
  }
  return text.empty() ? text : "\nfields of shapes that are not used\n" + text;
}

std::string problems_text(const std::vector<Problem>& problems) {
  constexpr size_t kMostShown = 50;  // of one kind
  if (problems.empty()) return "\nno problems\n";
  std::string text = "\nproblems\n";
  std::map<std::string, size_t> counts;
  const std::string* last_file = nullptr;
  for (const auto& [file, kind, message] : problems) {
    if (++counts[kind] > kMostShown) continue;
    if (last_file == nullptr || *last_file != file) text += printable(file) + '\n';
    last_file = &file;
    text += fmt::format("  {}: {}\n", kind, printable(message));
  }
  text += '\n';
  for (const auto& [kind, count] : counts) {
    text += fmt::format("{:>7} {}{}\n", count, kind,
                        count > kMostShown ? fmt::format(" ({} shown; --json lists all)", kMostShown) : "");
  }
  return text;
}

Json spread_json(const Spread& spread) {
  return {
      {"min", spread[0]}, {"p5", spread[1]}, {"median", spread[2]}, {"p95", spread[3]}, {"max", spread[4]}};
}

}  // namespace

std::string survey_text(const Dataset& dataset, const Survey& survey) {
  return fmt::format(
      "format: {}\n\n{}{}{}{}{}{}", dataset.format, counts_table(dataset, survey), shapes_text(survey),
      fields_text(dataset.unused_fields),
      survey.bit_depth == 16 ? "" : fmt::format("\n16-bit images are read as {} bits\n", survey.bit_depth),
      problems_text(dataset.problems), survey.obstacle.empty() ? "\nthe data can be trained on\n" : "");
}

std::string survey_json(const Dataset& dataset, const Survey& survey) {
  Json report = {{"format", dataset.format},
                 {"classes", class_names(dataset.classes)},
                 {"keypoints", dataset.skeleton.names}};
  for (const SplitCounts& split : survey.splits) {
    report["splits"][split.name] = {{"images", split.images},
                                    {"boxes", split.boxes},
                                    {"ignored_boxes", split.ignored_boxes},
                                    {"masks", split.masks},
                                    {"keypoints", split.poses},
                                    {"rotated_boxes", split.rotated_boxes},
                                    {"empty_images", split.empty_images},
                                    {"most_boxes", split.most_boxes},
                                    {"boxes_by_class", split.per_class}};
  }
  const BoxShapes& boxes = survey.boxes;
  report["box_sizes"] = nullptr;
  report["anchor_coverage"] = nullptr;
  if (boxes.count > 0) {
    report["box_sizes"] = {{"small", boxes.by_size[0]},
                           {"medium", boxes.by_size[1]},
                           {"large", boxes.by_size[2]},
                           {"side_at_input", spread_json(boxes.side)},
                           {"height_over_width", spread_json(boxes.ratio)}};
    for (size_t step = 0; step < kCoverageIous.size(); ++step) {
      report["anchor_coverage"][fmt::format("{}", kCoverageIous[step])] = boxes.coverage[step];
    }
  }
  report["input_size"] = {{"short_side", survey.input.short_side}, {"max_side", survey.input.max_side}};
  report["suggested_tile"] = boxes.suggested_tile > 0 ? Json(boxes.suggested_tile) : Json();
  report["raised_limits"] = survey.raised_limits;
  Json& fields = report["unused_fields"] = Json::object();
  for (const auto& [name, field] : dataset.unused_fields)
    fields[name] = {{"shapes", field.shapes}, {"harmless", field.is_harmless}};
  report["bit_depth"] = survey.bit_depth;
  report["trainable"] = survey.obstacle.empty();
  Json& problems = report["problems"] = Json::array();
  for (const auto& [file, kind, message] : dataset.problems) {
    problems.push_back({{"file", file}, {"kind", kind}, {"message", message}});
  }
  return json_text(report) + '\n';
}

}  // namespace frcnn
