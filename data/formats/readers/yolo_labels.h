#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "data/formats/readers/yolo_keypoints.h"
#include "data/formats/support/draft.h"

namespace frcnn {

// The values of a row, whether blanks, commas or semicolons part them, with decimal points and no comment.
std::vector<std::string> row_fields(std::string_view line);

constexpr std::string_view kObbHeader = "YOLO_OBB";
constexpr const char* kObbAdvice =
    "is labelImg_OBB's YOLO_OBB, whose forks measure the angle in different ways; write each box as its four "
    "corners";

// What follows the box in a row, where the row's length does not tell.
enum class RowTail { kNone, kKeypoints, kTrack, kAngle };

struct YoloRows {
  std::vector<int>
      labels;  // by class index, -1 in gaps; empty where there are no names, and labels are indices
  RowTail tail = RowTail::kNone;  // of all rows
  bool is_described = false;      // by a file that would say so if they had keypoints
  YoloKeypoints keypoints;
  std::map<int, std::vector<int>>
      places;  // of their points in the draft's, by class index as their names are
};

// The tail that every row of these files fits, and one of them beyond doubt. It stops reading at the first
// row that fits none.
RowTail common_tail(const std::vector<std::string>& files, const std::string& encoding);

// Reads `image.source`. The boxes, polygons and keypoints are left as shares of the image's sides.
// InputError naming the line for a malformed row, values in pixels, or an unknown class.
void read_yolo_labels(Draft& draft, DraftImage& image, const YoloRows& rows);

}  // namespace frcnn
