#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "common/text.h"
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

  bool ignored() const { return crowd || difficult; }
  void scale(double across, double down) {  // all but `area`
    x *= across;
    width *= across;
    y *= down;
    height *= down;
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
};

}  // namespace frcnn
