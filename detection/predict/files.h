#pragma once

#include <list>
#include <optional>

#include "data/video/video.h"
#include "detection/predict/crops.h"
#include "detection/predict/labels.h"
#include "detection/predict/tables.h"

namespace frcnn {

// Those whose names are empty are not written.
struct FileRequest {
  std::string drawings;
  std::string crops;
  std::string labels;
  std::string detections_table;
  std::string counts_table;
  DataFormat format = DataFormat::kCoco;
  bool keeps_tree = false;

  bool is_empty() const { return (drawings + crops + labels + detections_table + counts_table).empty(); }
};

// The files that `predict` writes: drawings, crops, labels and tables.
class PredictFiles {
 public:
  // InputError for an output that breaks the rule of Outputs, as far as its name is known before any
  // detection.
  PredictFiles(FileRequest request, const std::vector<Source>& sources, const Model& model,
               const std::string& model_file);

  void add(const Row& row);
  void finish(bool is_complete);         // which it is not after a stop, or a source that could not be read
  void finish_tables(bool is_complete);  // A part of `finish`, which also suits a run that has failed.

 private:
  fs::path drawing_of(size_t source) const;
  void check_outputs(const std::string& model_file) const;
  void write_drawing(const Picture& picture, const cv::Mat& rgb, const std::vector<Detection>& detections);
  void finish_video();

  FileRequest request_;
  const std::vector<Source>& sources_;
  const Model& model_;
  std::vector<std::string> stems_;  // of each source's files, all distinct
  std::optional<PredictCrops> crops_;
  std::optional<PredictLabels> labels_;
  std::list<PredictTable> tables_;
  std::optional<AtomicFile> video_file_;
  std::unique_ptr<VideoWriter> video_;
  size_t pictures_ = 0;
};

}  // namespace frcnn
