#pragma once

#include <map>
#include <string>
#include <vector>

#include "data/formats/support/draft.h"

namespace frcnn {

// Which dataset a path holds.
struct Layout {
  DataFormat format = DataFormat::kAuto;
  std::string folder;                // its top, which may lie below the path
  std::vector<std::string> sources;  // its COCO files, CVAT files, tables or YOLO descriptions
  std::vector<Layout> bystanders;    // annotations beside or below it that may be of other images
  std::vector<Layout> rivals;        // those in other formats, which have to agree with it
};

// InputError if the path holds no dataset, or several.
Layout detect_layout(Draft& draft);

// The split that `file`, or its folder below `folder`, is named for; otherwise "all".
std::string split_of_file(const std::string& file, const std::string& folder);

// The file of each split, for the formats that annotate many images in one file. In the order of kSplitNames.
std::vector<std::pair<std::string, std::string>> split_files(Draft& draft, const Layout& layout);

// `files` by the split that their folders below `folder` are named for, or under "all".
std::map<std::string, std::vector<std::string>> group_by_split(const std::vector<std::string>& files,
                                                               const std::string& folder);

// The lists in `folder` that are named for a split, such as train.txt.
std::map<std::string, std::string> split_lists(const std::string& folder);

}  // namespace frcnn
