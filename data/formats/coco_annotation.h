#pragma once

#include "data/formats/coco_entries.h"
#include "data/formats/coco_values.h"

namespace frcnn::coco {

// Reads the entries of `annotations`, one at a time.
class AnnotationParser {
 public:
  AnnotationParser(const CocoWriter& writer, UnusedFields& unused) : writer_(writer), unused_(unused) {}

  CocoAnnotation parse(json::object entry);

 private:
  void read_other_field(std::string_view key, json::value value, CocoAnnotation& annotation);
  void read_named_value(json::value item, CocoAnnotation& annotation);
  Object box_of(const std::string& mode, ShapeFields& fields) const;
  void read_shape(json::object& entry, const std::string& mode, CocoAnnotation& annotation);

  const CocoWriter& writer_;
  UnusedFields& unused_;
  std::vector<double> bbox_;
};

}  // namespace frcnn::coco
