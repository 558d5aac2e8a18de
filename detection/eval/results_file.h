#pragma once

#include <string>
#include <vector>

#include "detection/eval/evaluation.h"

namespace frcnn {

// A COCO results file in its own terms, before its images and classes are found in a dataset.
struct ResultsFile {
  struct Reference {
    std::string id;              // Either may be empty.
    std::string name;            // of the image's file, or of the class
    size_t first_detection = 0;  // that has it, from 1
  };

  std::string file;
  std::vector<Reference> images;
  std::vector<Reference> categories;
  SplitResults by_image;  // Their labels are indices into `categories`.
};

// InputError naming the entry that is malformed, or lacks what `measure` compares.
ResultsFile read_results_file(const fs::path& file, Measure measure = Measure::kBoxes);

// Goes by names where the file gives them, and else by ids; warns where those look shifted. InputError naming
// an image that the split lacks. Detections of categories that the dataset does not list are left out with a
// warning, unless all are such.
SplitResults map_results(ResultsFile written, const Split& split, const std::vector<ClassInfo>& classes);

}  // namespace frcnn
