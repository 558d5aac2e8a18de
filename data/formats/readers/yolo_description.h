#pragma once

#include <map>
#include <string>
#include <vector>

#include "data/formats/readers/yolo_keypoints.h"
#include "data/formats/support/draft.h"
#include "data/formats/support/layout.h"

namespace frcnn {

// Ultralytics refuses a data.yaml without `val`. With this comment, a `val` that repeats `train` is none.
constexpr std::string_view kNoValidationSplit =
    "# only because Ultralytics needs one; frcnn holds out its own";

// What Ultralytics' data.yaml or darknet's obj.data says, with paths as written.
struct YoloDescription {
  std::string file;                                        // empty if the dataset has none
  std::string base;                                        // the key `path`
  std::map<std::string, std::vector<std::string>> places;  // by split: image folders and lists
  std::vector<std::string> names;  // from the description or a file of names; empty if there is neither
  std::vector<int> indices;        // of `names` in the rows; empty where those are their positions
  std::string names_file;
  std::string class_count;
  bool has_keypoints = false;
  YoloKeypoints keypoints;  // only where they are used
};

YoloDescription read_yolo_description(Draft& draft, const Layout& layout);

// Ultralytics' rule for where an image's labels lie: the last folder "images" becomes "labels".
std::string with_labels_for_images(std::string path);

// Whether a file is named like a list of class names.
bool is_names_file(std::string_view file);

}  // namespace frcnn
