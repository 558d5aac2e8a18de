#include "detection/predict/tables.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>

#include "common/encoding.h"
#include "common/log.h"
#include "data/dataset/classes.h"
#include "data/dataset/run_lengths.h"
#include "data/formats/support/sniff.h"
#include "detection/predict/names.h"

namespace frcnn {
namespace {

bool starts_a_formula(std::string_view text) {
  // The last four are the full-width forms, which East Asian spreadsheets also accept.
  constexpr auto kStarts =
      std::to_array<std::string_view>({"=", "+", "-", "@", "\uFF1D", "\uFF0B", "\uFF0D", "\uFF20"});
  text.remove_prefix(std::min(text.find_first_not_of(" \t\r\n\""), text.size()));
  return std::ranges::any_of(kStarts, [&](std::string_view start) { return text.starts_with(start); });
}

constexpr const char* kMaskColumns = ",area,mask_height,mask_width,mask";

// The runs are not compressed, since a spreadsheet could take those letters for a formula.
std::string mask_cells(const Segmentation* mask) {
  if (mask == nullptr) return {};
  return fmt::format(",{},{},{},{}", mask->runs.area(), mask->image.height, mask->image.width,
                     fmt::join(run_lengths(mask->runs, mask->image), " "));
}

constexpr const char* kCornerColumns =
    ",corner1_x,corner1_y,corner2_x,corner2_y,corner3_x,corner3_y,corner4_x,corner4_y";

// A keypoint that the class lacks has empty cells.
std::string point_cells(const Shape& shape) {
  const auto place = [](Point at) {
    return fmt::format(",{},{}", static_cast<float>(at.x), static_cast<float>(at.y));
  };
  std::string cells;
  for (const Point corner : shape.corners) cells += place(corner);
  for (const auto& [at, score] : shape.keypoints)
    cells += score > 0 ? fmt::format("{},{}", place(at), score) : ",,,";
  return cells;
}

}  // namespace

std::string csv_cell(std::string_view text) {
  // A spreadsheet that expects another separator than ours starts a cell after any of these, quoted or not.
  constexpr std::string_view kBreaks = ",;\t\r\n";
  const std::string valid = as_valid_utf8(text);
  std::string cell;
  for (size_t at = 0; at < valid.size(); ++at) {
    const bool may_start_a_cell = at == 0 || kBreaks.find(valid[at - 1]) != kBreaks.npos;
    if (may_start_a_cell && starts_a_formula(std::string_view(valid).substr(at))) cell += '\'';
    cell.append(valid[at] == '"' ? 2 : 1, valid[at]);
  }
  return cell.find_first_of(kBreaks) != cell.npos || contains(cell, "\"") ? '"' + cell + '"' : cell;
}

PredictTable::PredictTable(Kind kind, fs::path file, const std::vector<Source>& sources, const Model& model)
    : kind_(kind),
      path_(std::move(file)),
      has_frames_(std::ranges::any_of(sources, &Source::is_video)),
      header_(kind == Kind::kDetections ? kDetectionsHeader : "image") {
  if (kind == Kind::kDetections) {
    if (model.config.model.masks) header_ += kMaskColumns;
    if (model.config.model.rotated) header_ += kCornerColumns;
    DistinctNames stems;
    for (int corner = 1; model.config.model.rotated && corner <= 4; ++corner)
      stems.take(fmt::format("corner{}", corner));
    const Skeleton skeleton = model.config.model.shapes().skeleton;
    for (const std::string& name : skeleton.names) {
      const std::string stem = stems.take(name);
      for (const char* ending : {"_x", "_y", "_score"}) header_ += ',' + csv_cell(stem + ending);
    }
    return;
  }
  DistinctNames columns;
  columns.take("image");
  if (has_frames_) {
    columns.take("frame");
    columns.take("time");
  }
  const std::vector<bool> chosen = chosen_classes(model.classes, model.config.test.classes);
  for (int label = 0; label < std::ssize(chosen); ++label) {
    if (!chosen[label]) continue;
    counted_labels_.push_back(label);
    header_ += ',' + csv_cell(columns.take(model.classes[label].name));
  }
}

void PredictTable::add_output(Outputs& outputs) const {
  outputs.add_table(kind_ == Kind::kDetections ? "--csv" : "--counts", path_, header_);
}

void PredictTable::add(const Row& row) {
  const auto& [path, picture, detections, classes] = row;
  const std::string image = csv_cell(path);
  std::string ending = has_frames_ ? ",,\n" : "\n";
  if (picture.number) ending = fmt::format(",{},{:.3f}\n", *picture.number, picture.frame.seconds);

  std::string lines;
  if (kind_ == Kind::kDetections) {
    for (const auto& [box, score, label, shape] : detections) {
      lines +=
          fmt::format("{},{},{},{},{},{},{}{}{}", image, csv_cell(classes[label].name), score, box.x1, box.y1,
                      box.x2, box.y2, shape ? mask_cells(mask_of(shape)) + point_cells(*shape) : "", ending);
    }
  } else {
    std::vector<int> counts(classes.size());
    for (const Detection& detection : detections) ++counts[detection.label];
    lines = image;
    // What could not be read has no count, which a zero would hide.
    for (const int label : counted_labels_)
      lines += picture.frame.fault.empty() ? fmt::format(",{}", counts[label]) : ",";
    lines += ending;
  }
  is_whole_ = false;
  if (!file_) file_.emplace(path_).write(header_ + (has_frames_ ? ",frame,time\n" : "\n"));
  file_->write(lines);
  is_whole_ = true;
}

void PredictTable::finish(bool is_complete) {
  if (!file_ || !is_whole_) return;
  file_->commit();
  log_info("wrote {}{}", path_.string(), is_complete ? "" : ", which is incomplete");
}

}  // namespace frcnn
