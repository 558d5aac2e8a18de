#pragma once

#include <opencv2/core/mat.hpp>

#include "common/files.h"
#include "detection/io/outputs.h"
#include "detection/predict/sources.h"

namespace frcnn {

// The files of `predict --crops`. Each carries a mark of its source and its place, by which a later call
// removes that source's crops, and no file that was cut from another source, or moved or renamed by the user.
class PredictCrops {
 public:
  // `wanted_stems` are the stems that the sources would have. One that another source's crops have is
  // numbered.
  PredictCrops(fs::path folder, const std::vector<Source>& sources,
               const std::vector<std::string>& wanted_stems, const std::vector<ClassInfo>& classes);

  void add_outputs(Outputs& outputs) const;  // InputError for a source that lies among the crops
  void add(const Picture& picture, const cv::Mat& rgb, const std::vector<Detection>& detections);
  size_t count() const { return count_; }

 private:
  struct Entry {
    std::string stem;
    std::vector<std::string> earlier;  // crops, which go when its first picture is done
    std::string identity;              // as its crops carry it, once the first has been cut
  };

  fs::path folder_;
  const std::vector<Source>& sources_;
  std::vector<Entry> entries_;              // of each source
  std::vector<std::string> class_folders_;  // their names
  size_t count_ = 0;
};

}  // namespace frcnn
