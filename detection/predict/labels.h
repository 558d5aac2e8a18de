#pragma once

#include <memory>

#include "data/dataset/options.h"
#include "detection/io/outputs.h"
#include "detection/predict/sources.h"

namespace frcnn {

class LabelJob;

DataFormat label_format(const std::string& name);  // of --format

// The dataset that `predict --labels` writes.
class PredictLabels {
 public:
  // `wanted_stems` are the stems that the sources would have. InputError if `folder` has annotations, other
  // than those of the same call cut short.
  PredictLabels(const fs::path& folder, DataFormat format, const std::vector<Source>& sources,
                const std::vector<std::string>& wanted_stems, const Model& model);
  PredictLabels(const PredictLabels&) = delete;
  PredictLabels& operator=(const PredictLabels&) = delete;
  ~PredictLabels();  // Without `close`, it writes what was done, for the same command to go on from.

  void add_outputs(Outputs& outputs) const;
  void add(const Picture& picture, const std::vector<Detection>& detections);
  void close(bool is_complete);

 private:
  struct Place {
    std::string stem;            // within the dataset's images
    bool is_in_place = false;    // The source itself lies there, and keeps its name.
    mutable std::string origin;  // once `origin_of` has read the source
  };

  void place_sources(const std::vector<std::string>& wanted_stems);
  std::string name_of_picture(size_t source, std::optional<size_t> frame) const;
  std::string origin_of(size_t source, std::optional<size_t> frame) const;
  void add_files(Outputs& outputs, size_t source, std::optional<size_t> frame) const;

  const std::vector<Source>& sources_;
  std::unique_ptr<LabelJob> job_;
  std::vector<Place> places_;  // of each source
  bool is_closed_ = false;
};

}  // namespace frcnn
