#pragma once

#include <map>
#include <span>

#include "data/formats/support/draft.h"

namespace frcnn {

// What a data.yaml says about the keypoints after each row's box.
struct YoloKeypoints {
  int count = 0;                                  // 0 if nothing is known of them
  int values = 3;                                 // for each: x and y, and with 3 a visibility
  std::map<int, std::vector<std::string>> names;  // by class index; -1 stands for all classes
  std::vector<int> flip;
  std::vector<double> sigmas;
  std::vector<int> limbs;

  // Reads `key` if it is one of theirs. InputError for a value that it cannot have.
  void read(const std::string& key, const std::vector<std::string>& texts);
  void validate(const std::string& file) const;

  Skeleton skeleton_of(int class_index) const;

  // As Draft::add_keypoints takes them, from the values that follow a box.
  std::vector<double> triples_of(std::span<const double> tail) const;
};

}  // namespace frcnn
