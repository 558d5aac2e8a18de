#pragma once

#include <string>
#include <vector>

#include "data/dataset/options.h"

namespace frcnn {

// Of `predict --csv`. Such a table is not taken for labels, even where it lies beside the images.
constexpr const char* kDetectionsHeader = "image,label,score,x1,y1,x2,y2";

constexpr const char* kNdjsonAdvice =
    "has one JSON object a line, as Ultralytics' NDJSON does, which is not supported; export the dataset as "
    "YOLO or COCO, and give its folder";

bool is_ndjson_name(const std::string& file);
bool is_table_name(const std::string& file);

// What a file's name and first bytes say about it.
struct Sniffed {
  DataFormat format = DataFormat::kAuto;  // kAuto for none of them
  bool of_one_image = false;
  bool is_empty = false;
};

Sniffed sniff(const std::string& file);

// The end of a message about a folder of `files` in no known format: what they seem to be, if anything.
std::string unsupported_contents(const std::vector<std::string>& files);

}  // namespace frcnn
