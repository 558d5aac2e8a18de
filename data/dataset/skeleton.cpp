#include "data/dataset/skeleton.h"

#include <algorithm>
#include <array>
#include <cctype>
#include <numeric>
#include <regex>
#include <set>

#include "common/require.h"
#include "common/text.h"

namespace frcnn {
namespace {

using Words = std::vector<std::string>;

// Of things that a mirror leaves as they are.
constexpr std::array kUnsidedWords{
    "head",  "tail",   "tip",   "base", "root",   "nose",   "snout",  "beak", "mouth",  "chin",   "neck",
    "spine", "body",   "top",   "apex", "bottom", "front",  "back",   "rear", "bow",    "stern",  "stem",
    "cap",   "handle", "start", "end",  "centre", "center", "middle", "mid",  "thorax", "abdomen"};

// "LEye", "l_eye" and "L eye" all give "l" and "eye".
Words words_of(const std::string& name) {
  const auto is = [&](int (*kind)(int), size_t at) {
    return kind(static_cast<unsigned char>(name[at])) != 0;
  };
  Words words;
  for (size_t at = 0; at < name.size(); ++at) {
    if (is(ispunct, at) || is(isspace, at)) continue;
    if (at == 0 || is(ispunct, at - 1) || is(isspace, at - 1) || is(isdigit, at) != is(isdigit, at - 1) ||
        (is(isupper, at) && (is(islower, at - 1) || is(islower, at + 1))))
      words.emplace_back();
    words.back() += lower_case(name.substr(at, 1));
  }
  return words;
}

Words mirrored(Words words) {
  for (std::string& word : words) {
    for (const auto& [left, right] : {std::pair{"left", "right"}, {"l", "r"}, {"tl", "tr"}, {"bl", "br"}}) {
      if (word == left || word == right) word = word == left ? right : left;
    }
  }
  return words;
}

// Whether two of the names that `mirrored` leaves alone may yet be a pair, such as LF and RF, or lwrist and
// rwrist.
bool may_hide_a_pair(const std::vector<Words>& all) {
  const std::regex side("left|right|r");
  std::set<std::string> seen;
  return std::ranges::any_of(all, [&](const Words& words) {
    return mirrored(words) == words && !seen.insert(std::regex_replace(join(words, " "), side, "l")).second;
  });
}

void require_points(const std::string& key, const std::vector<int>& indices, int points) {
  for (const int index : indices) require_between("an index in model.skeleton." + key, index, 0, points - 1);
}

}  // namespace

std::vector<int> Skeleton::points_of(const std::string& class_name) const {
  if (const auto own = classes.find(class_name); own != classes.end()) return own->second;
  std::vector<int> all(names.size());
  std::iota(all.begin(), all.end(), 0);
  return all;
}

std::vector<int> Skeleton::points_lacked_by(const std::string& class_name) const {
  const std::vector<int> own = points_of(class_name);
  std::vector<int> lacked;
  for (int point = 0; point < size() && classes.contains(class_name); ++point) {
    if (std::ranges::count(own, point) == 0) lacked.push_back(point);
  }
  return lacked;
}

// Without names, the rest is checked once training has taken them from the data.
void Skeleton::validate() const {
  require_between("the length of model.skeleton.names", size(), 0, kMaxKeypoints);
  if (std::set(names.begin(), names.end()).size() != names.size())
    throw InputError("model.skeleton.names has a name twice");
  if (limbs.size() % 2 != 0)
    throw InputError("model.skeleton.limbs has {} numbers, but needs two for each limb", limbs.size());
  for (const double sigma : sigmas) require_between("a value of model.skeleton.sigmas", sigma, 1e-4, 10);
  if (names.empty()) return;
  for (const auto& [key, count] : {std::pair{"flip", flip.size()}, {"sigmas", sigmas.size()}}) {
    if (count != 0 && count != names.size())
      throw InputError("model.skeleton.{} has {} values, but there are {} keypoints", key, count, size());
  }
  require_points("limbs", limbs, size());
  require_points("flip", flip, size());
  for (const auto& [name, points] : classes) require_points("classes", points, size());
  for (int point = 0; point < std::ssize(flip); ++point) {
    if (flip[flip[point]] != point)
      throw InputError("model.skeleton.flip takes point {} to {}, but not back", point, flip[point]);
  }
}

Skeleton coco_person_skeleton() {
  Skeleton person;
  person.names = {"nose"};
  for (const std::string part : {"eye", "ear", "shoulder", "elbow", "wrist", "hip", "knee", "ankle"})
    person.names.insert(person.names.end(), {"left_" + part, "right_" + part});
  person.limbs = {15, 13, 13, 11, 16, 14, 14, 12, 11, 12, 5, 11, 6, 12, 5, 6, 5, 7, 6,
                  8,  7,  9,  8,  10, 1,  2,  0,  1,  0,  2, 1,  3, 2,  4, 3, 5, 4, 6};
  person.flip = flip_by_names(person.names);
  return person;
}

Skeleton numbered_skeleton(int points) {
  Skeleton skeleton;
  for (int point = 0; point < points; ++point) skeleton.names.push_back(std::to_string(point));
  return skeleton;
}

std::vector<double> oks_sigmas(const Skeleton& skeleton) {
  if (!skeleton.sigmas.empty()) return skeleton.sigmas;
  constexpr std::array kTenfold{.26, .25,  .35, .79, .72,
                                .62, 1.07, .87, .89};  // the nose's, then each pair's
  const Words person = coco_person_skeleton().names;
  std::vector<double> sigmas(skeleton.names.size(), 0.05);
  size_t found = 0;
  for (size_t point = 0; point < sigmas.size(); ++point) {
    const auto same = std::ranges::find(person, words_of(skeleton.names[point]), words_of);
    if (same == person.end()) continue;
    sigmas[point] = kTenfold.at((same - person.begin() + 1) / 2) / 10;
    ++found;
  }
  if (found < person.size()) std::ranges::fill(sigmas, 0.05);
  return sigmas;
}

// Where some points name their side, the others lie on the axis, unless they are only numbered.
std::vector<int> flip_by_names(const std::vector<std::string>& names) {
  if (names.size() == 1 && mirrored(words_of(names[0])) == words_of(names[0])) return {0};
  std::vector<Words> all(names.size());
  std::ranges::transform(names, all.begin(), words_of);
  if (may_hide_a_pair(all)) return {};
  const bool has_sides =
      std::ranges::any_of(all, [](const Words& words) { return mirrored(words) != words; });
  const auto is_unsided = [&](const std::string& word) {
    return has_sides ? !parse_integer(word) : std::ranges::count(kUnsidedWords, word) > 0;
  };
  std::vector<int> flip;
  for (const Words& words : all) {
    const Words wanted = mirrored(words);
    if (std::ranges::count(all, wanted) != 1 || words.empty() ||
        (wanted == words && !std::ranges::all_of(words, is_unsided)))
      return {};
    flip.push_back(static_cast<int>(std::ranges::find(all, wanted) - all.begin()));
  }
  return flip;
}

Skeleton assumed_skeleton(int points) {
  Skeleton person = coco_person_skeleton();
  return points == person.size() ? person : numbered_skeleton(std::min(points, kMaxKeypoints));
}

}  // namespace frcnn
