#include "data/formats/readers/yolo_keypoints.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "common/text.h"

namespace frcnn {
namespace {

template <typename T>
std::vector<T> numbers_of(const std::string& key, const std::vector<std::string>& texts) {
  std::vector<T> numbers;
  for (const std::string& text : texts) {
    const double number = parse_double(text).value_or(NAN);
    if (!(number >= 0 && number <= kMaxKeypoints) || static_cast<T>(number) != number)
      throw InputError("'{}' has '{}', which is no fitting number up to {}", key, excerpt(text),
                       kMaxKeypoints);
    numbers.push_back(static_cast<T>(number));
  }
  return numbers;
}

}  // namespace

void YoloKeypoints::read(const std::string& key, const std::vector<std::string>& texts) {
  if (key == "flip_idx") flip = numbers_of<int>(key, texts);
  if (key == "kpt_oks_sigmas") sigmas = numbers_of<double>(key, texts);
  if (key == "kpt_limbs") limbs = numbers_of<int>(key, texts);
  if (key != "kpt_shape" || texts.empty()) return;
  const std::vector<int> shape = numbers_of<int>(key, texts);
  if (shape.size() != 2 || shape[0] == 0 || (shape[1] != 2 && shape[1] != 3))
    throw InputError("'kpt_shape' should be the number of keypoints, and then 2 or 3");
  count = shape[0];
  values = shape[1];
}

void YoloKeypoints::validate(const std::string& file) const {
  const auto require_count = [&](const char* key, size_t length) {
    if (length > 0 && std::cmp_not_equal(length, count))
      throw InputError("{}: '{}' has {} entries, but 'kpt_shape' gives {} keypoints", file, key, length,
                       count);
  };
  require_count("flip_idx", flip.size());
  require_count("kpt_oks_sigmas", sigmas.size());
  for (const auto& [index, list] : names) require_count("kpt_names", list.size());
  for (int point = 0; point < std::ssize(flip); ++point) {
    if (flip[point] >= count || flip[flip[point]] != point)
      throw InputError("{}: 'flip_idx' takes point {} to {}, but not back", file, point, flip[point]);
  }
  if (limbs.size() % 2 != 0 || (!limbs.empty() && std::ranges::max(limbs) >= count))
    throw InputError("{}: 'kpt_limbs' should be pairs of indices below {}", file, count);
}

// Ultralytics takes any 17 points for COCO's. Here they also have to flip as those do.
Skeleton YoloKeypoints::skeleton_of(int class_index) const {
  Skeleton skeleton = coco_person_skeleton();
  auto own = names.find(class_index);
  if (own == names.end()) own = names.find(-1);
  if (own != names.end() && !own->second.empty()) {
    if (own->second != skeleton.names) skeleton = {.names = own->second};
  } else if (flip != skeleton.flip) {
    skeleton = numbered_skeleton(count);
  }
  skeleton.flip = flip;
  skeleton.sigmas = sigmas;
  if (!limbs.empty()) skeleton.limbs = limbs;
  return skeleton;
}

// Without a visibility, a point that is not labelled lies at the origin or before it.
std::vector<double> YoloKeypoints::triples_of(std::span<const double> tail) const {
  std::vector<double> triples;
  for (int point = 0; point < count; ++point) {
    const double x = tail[point * values], y = tail[point * values + 1];
    const bool is_placed = x >= 0 && y >= 0 && x + y > 0;
    const double visibility = values == 3 ? tail[point * values + 2] : (is_placed ? 2 : 0);
    if (visibility > 0 && std::max(x, y) > 2)
      throw InputError("a keypoint at ({:g}, {:g}) looks like pixels, and not shares of the image's size", x,
                       y);
    triples.insert(triples.end(), {x, y, visibility});
  }
  return triples;
}

}  // namespace frcnn
