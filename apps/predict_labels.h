#pragma once

#include <memory>

#include "apps/predict_sources.h"
#include "data/dataset/options.h"
#include "detection/io/outputs.h"

namespace frcnn {

class LabelJob;

DataFormat label_format(const std::string& name);  // of --format

// The dataset that `predict --labels` writes.
class PredictLabels {
 public:
  // InputError if `folder` has annotations, other than those of the same call cut short.
  PredictLabels(const fs::path& folder, DataFormat format, const std::vector<Source>& sources,
                bool keeps_tree, const Model& model);
  PredictLabels(const PredictLabels&) = delete;
  PredictLabels& operator=(const PredictLabels&) = delete;
  ~PredictLabels();  // Without `finish`, it writes what was done, for the same command to go on from.

  void add_outputs(Outputs& outputs) const;
  void add(const Picture& picture, const std::vector<Detection>& detections);  // a faulty one too
  void finish();

 private:
  struct Place {
    std::string stem;            // within the dataset's images
    bool lies_there = false;     // The source itself does, and keeps its name.
    mutable std::string origin;  // once `origin_of` has read the source
  };

  void place_sources(bool keeps_tree);
  std::string name_of_picture(size_t source, std::optional<size_t> frame) const;
  std::string origin_of(size_t source, std::optional<size_t> frame) const;
  void add_files(Outputs& outputs, size_t source, std::optional<size_t> frame) const;
  void close(bool is_complete);

  const std::vector<Source>& sources_;
  std::unique_ptr<LabelJob> job_;
  std::vector<Place> places_;  // of each source
  bool has_fault_ = false;
  bool is_closed_ = false;
};

}  // namespace frcnn
