#pragma once

#include "data/formats/support/draft.h"
#include "data/formats/syntax/xml_file.h"

namespace frcnn {

// The skeletons of one CVAT file. They have no box of their own, so they are read only for a model that
// learns them.
class CvatSkeletons {
 public:
  // Adds the skeletons that the file's labels declare to the draft's.
  CvatSkeletons(Draft& draft, XmlFile& xml, const std::string& path);

  // Gives the keypoints of a <skeleton> to the object of its `group`, given as indices, that holds the most
  // of them and has none yet. Without one, it adds an object with a box around them.
  void read(DraftImage& image, pugi::xml_node skeleton, std::string_view label,
            const std::vector<size_t>& group);

 private:
  Draft& draft_;
  XmlFile& xml_;
  const std::string& path_;
};

}  // namespace frcnn
