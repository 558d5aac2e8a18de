#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "common/text.h"
#include "data/dataset/shape.h"
#include "data/dataset/skeleton.h"
#include "ops/box.h"

namespace frcnn {

// An image's or category's id as its file gives it. 1 and "1" are one key, and no digit is lost.
struct Id {
  std::string text;
  bool is_number = true;  // whether JSON shows it without quotes

  std::string json() const { return is_number ? text : json_string(text); }
  bool operator==(const Id& other) const { return text == other.text; }
};

struct ClassInfo {
  std::string name;
  Id id;  // COCO's category id; in other formats the class's position, from 1

  bool operator==(const ClassInfo&) const = default;
};

// A labelled box as annotated, in pixels of the upright image: finite and not flat, but perhaps past the
// edge.
struct Object {
  double x = 0;
  double y = 0;
  double width = 0;
  double height = 0;
  double area = 0;         // as given, or else width * height; it decides the size range in evaluation
  int label = 0;           // an index into the dataset's classes
  bool crowd = false;      // A region of many objects, which any number of detections may fall into.
  bool difficult = false;  // One object that counts neither as found nor as missed.
  SharedShape shape;       // null for a plain box

  static Object from_corners(double x1, double y1, double x2, double y2) {
    return {x1, y1, x2 - x1, y2 - y1};
  }
  static Object from_centre(double across, double down, double box_width, double box_height) {
    return {across - box_width / 2, down - box_height / 2, box_width, box_height};
  }

  bool ignored() const { return crowd || difficult; }
  void scale(double across, double down) {  // all but `area`
    x *= across;
    width *= across;
    y *= down;
    height *= down;
    if (!shape || (across == 1 && down == 1)) return;
    shape = transform_shape(shape, [&](Point at) { return Point{at.x * across, at.y * down}; });
  }
  Box box() const {
    return {static_cast<float>(x), static_cast<float>(y), static_cast<float>(x + width),
            static_cast<float>(y + height)};
  }
};

// The classes that an image's labels cover, where those are not all: in LVIS, and in a dataset that was
// joined to one with other classes. See data/dataset/coverage.h.
struct Coverage {
  std::vector<int> searched;  // the labels that were looked for; those of the image's objects may be left out
  std::vector<int> incomplete;  // those of which the image has more objects than boxes
};

struct ImageRecord {
  Id id;
  std::string path;  // ready to open
  ImageSize size;    // the frame of the boxes; always known if the dataset was loaded with its images
  std::vector<Object> objects;
  std::shared_ptr<const Coverage> coverage;  // null if the labels cover every class
};

// The first split to name a class gives it its label and id.
inline constexpr std::array kSplitNames{"train", "all", "val", "test"};

struct Split {
  std::string name;
  std::vector<ImageRecord> images;
  std::vector<Id> class_ids;  // by label, where the split's file numbers the classes its own way; else empty
};

// Something that was dropped, changed or guessed while reading.
struct Problem {
  std::string file;
  std::string kind;
  std::string message;
};

// Kinds of problem that callers act on.
constexpr const char* kInvalidAnnotation = "invalid_annotation";
constexpr const char* kInvalidMask = "invalid_mask";
constexpr const char* kInvalidKeypoints = "invalid_keypoints";
constexpr const char* kMissingImage = "missing_image";
constexpr const char* kUnreadableImage = "unreadable_image";
constexpr const char* kSizeMismatch = "size_mismatch";
constexpr const char* kEmptyLabels = "empty_labels";
constexpr const char* kClassNeverLearnt = "class_never_learnt";

struct UnusedField {
  size_t shapes = 0;         // that have it
  bool is_harmless = false;  // known to leave a box's meaning alone
};
using UnusedFields = std::map<std::string, UnusedField, std::less<>>;

struct Dataset {
  std::string format;  // a value of data.format, or several between plus signs
  std::vector<ClassInfo> classes;
  std::vector<Split> splits;
  std::vector<Problem> problems;
  UnusedFields unused_fields;
  std::vector<std::string> text_files;  // all that were read
  Skeleton skeleton;                    // without names if no keypoints were read
  // If `skeleton` has been put in a model's order: for each point of the files, its index there or -1.
  std::vector<int> keypoints_of_files;
  // The objects whose shapes of each kind the files have, where ShapeUse::kNone has left them out.
  size_t unread_masks = 0;
  size_t unread_keypoints = 0;
};

}  // namespace frcnn
