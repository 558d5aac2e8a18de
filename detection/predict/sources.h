#pragma once

#include <stop_token>
#include <string>
#include <vector>

#include "detection/infer/detect_frames.h"

namespace frcnn {

struct Source {
  std::string path;
  size_t folder_length = 0;  // of the start of `path` that names the folder in which it was found
  std::string fault;         // that is known before it is read
  bool is_video = false;
};

// Folders give their images and videos, at any depth, and what else they hold is logged.
std::vector<Source> list_sources(const std::vector<std::string>& words);

// Of a file's name, its size and samples of its bytes: enough to know a source again, however large.
std::string digest_of_source(const std::string& path);

struct Picture {
  size_t source;                 // an index into the list
  const Frame& frame;            // without pixels for a fault, which ends its source
  std::optional<size_t> number;  // in its video
  double frame_rate = 0;         // of the frames that are taken
  double share_done = 1;         // of its source
};

using PictureUse = std::function<void(const Picture&, Findings)>;

// Calls `use` for each image, and for one in `every` frames of each video, in order, until a stop is
// requested.
void detect_in_sources(const Detector& detector, const std::vector<Source>& sources, int every,
                       const PictureUse& use, const std::stop_token& stop);

}  // namespace frcnn
