#include "detection/predict/files.h"

#include "common/log.h"
#include "data/files/paths.h"
#include "detection/predict/names.h"
#include "detection/report/draw.h"

namespace frcnn {
namespace {

std::string drawing_extension(const Source& source) {
  if (source.is_video) return ".mp4";
  return extension_of(source.path) == "png" ? ".png" : ".jpg";
}

}  // namespace

PredictFiles::PredictFiles(FileRequest request, const std::vector<Source>& sources, const Model& model,
                           const std::string& model_file)
    : request_(std::move(request)), sources_(sources), model_(model) {
  if (request_.is_empty()) return;
  // Drawings alone can keep a.jpg and a.png apart by their extensions.
  const bool by_stem = !request_.labels.empty() || !request_.crops.empty();
  DistinctNames stems;
  std::vector<std::string> wanted_stems;
  for (const Source& source : sources) {
    const fs::path name = source.path.substr(source.folder_length);
    wanted_stems.push_back(request_.keeps_tree ? name.parent_path() / name.stem() : name.stem());
    stems_.push_back(stems.take(wanted_stems.back(), by_stem ? "" : drawing_extension(source)));
  }
  if (!request_.crops.empty()) crops_.emplace(request_.crops, sources, wanted_stems, model.classes);
  if (!request_.labels.empty())
    labels_.emplace(request_.labels, request_.format, sources, wanted_stems, model);
  if (!request_.detections_table.empty())
    tables_.emplace_back(PredictTable::Kind::kDetections, request_.detections_table, sources, model);
  if (!request_.counts_table.empty())
    tables_.emplace_back(PredictTable::Kind::kCounts, request_.counts_table, sources, model);
  check_outputs(model_file);
}

fs::path PredictFiles::drawing_of(size_t source) const {
  return fs::path(request_.drawings) / (stems_[source] + drawing_extension(sources_[source]));
}

void PredictFiles::check_outputs(const std::string& model_file) const {
  Outputs outputs;
  for (size_t index = 0; index < sources_.size(); ++index) {
    if (!request_.drawings.empty() && sources_[index].fault.empty())
      outputs.add("--draw", drawing_of(index), OutputKind::kDrawing);
  }
  if (labels_) labels_->add_outputs(outputs);
  for (const PredictTable& table : tables_) table.add_output(outputs);
  outputs.spare(model_file);
  for (const Source& source : sources_) outputs.spare(source.path);
  if (crops_) crops_->add_outputs(outputs);
  outputs.check();
}

void PredictFiles::add(const Row& row) {
  for (PredictTable& table : tables_) table.add(row);
  const auto& [path, picture, detections, classes] = row;
  const Frame& frame = picture.frame;
  if (picture.number.value_or(0) == 0) finish_video();
  if (stems_.empty() || frame.rgb.empty()) return;
  if (labels_) labels_->add(picture, detections);
  ++pictures_;
  if (request_.crops.empty() && request_.drawings.empty()) return;
  const cv::Mat rgb =
      frame.size() == frame.full ? frame.rgb : read_image(path, model_.config.input.bit_depth);
  if (crops_) crops_->add(picture, rgb, detections);
  if (!request_.drawings.empty()) write_drawing(picture, rgb, detections);
}

void PredictFiles::write_drawing(const Picture& picture, const cv::Mat& rgb,
                                 const std::vector<Detection>& detections) {
  cv::Mat drawn = rgb;
  draw_detections(drawn, detections, model_.classes, model_.config.model.shapes().skeleton.limbs);
  const fs::path file = drawing_of(picture.source);
  if (!picture.number) return write_image(file, drawn);
  if (!video_) video_ = write_video(video_file_.emplace(file).partial(), file, picture.frame_rate);
  video_->add({drawn, picture.frame.seconds});
}

void PredictFiles::finish_video() {
  if (!video_) return;
  std::exchange(video_, nullptr)->finish();
  video_file_->commit();
}

void PredictFiles::finish_tables(bool is_complete) {
  for (PredictTable& table : tables_) table.finish(is_complete);
}

void PredictFiles::finish(bool is_complete) {
  finish_tables(is_complete);
  finish_video();
  if (labels_) labels_->close(is_complete);
  if (pictures_ == 0) return;
  if (!request_.drawings.empty()) log_info("drew {} images into {}", pictures_, request_.drawings);
  if (crops_) log_info("cut {} crops into {}", crops_->count(), request_.crops);
}

}  // namespace frcnn
