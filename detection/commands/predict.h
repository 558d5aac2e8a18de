#pragma once

#include "detection/io/model_source.h"
#include "detection/predict/files.h"
#include "detection/predict/rows.h"

namespace frcnn {

struct PredictRequest {
  std::string model;
  std::vector<std::string> sources;
  std::vector<std::string> overrides;
  std::optional<double> min_score;  // by default the model's own threshold
  int every = 1;                    // Of a video, it takes the first frame and then every so many.
  FileRequest files;
};

// The model with the overrides, and with the threshold of what is shown as its `min_score`.
Model read_for_prediction(const ModelSource& source, const std::vector<std::string>& overrides,
                          std::optional<double> min_score);

// Drops the detections under `min_score`. Returns whether a limit may have dropped others that reach it.
bool keep_confident(Findings& found, double min_score);
void warn_of_capped(size_t images, const TestOptions& test);  // if there are any for which it has

// `frcnn predict`. The constructor reads the model, lists the sources and checks the outputs, so that a wrong
// request is refused before a device is touched.
class PredictJob {
 public:
  explicit PredictJob(const PredictRequest& request);

  size_t source_count() const { return sources_.size(); }
  void load(const DeviceContext& device);  // once, before `run`

  // Calls `on_row` for each image or frame until a stop is requested, and `on_end` before it completes the
  // files. Sources that cannot be read get a row too. Unless it was stopped, it then ends in an InputError.
  void run(const std::function<void(const Row&)>& on_row, const std::function<void()>& on_end,
           const std::stop_token& stop);

 private:
  ModelSource source_;
  Model model_;
  std::vector<Source> sources_;
  int every_;
  PredictFiles files_;
  std::optional<Detector> detector_;
};

}  // namespace frcnn
