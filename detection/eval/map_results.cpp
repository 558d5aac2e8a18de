#include <algorithm>
#include <cmath>
#include <functional>
#include <map>
#include <set>
#include <unordered_map>

#include "common/error.h"
#include "common/log.h"
#include "common/text.h"
#include "data/dataset/classes.h"
#include "data/files/fold.h"
#include "data/files/paths.h"
#include "data/formats/syntax/text_file.h"
#include "detection/eval/results_file.h"

namespace frcnn {
namespace {

using Reference = ResultsFile::Reference;
using Table = std::unordered_map<std::string, int>;
using Mapping = std::vector<int>;  // from the file's images or categories to the dataset's; -1 for none

bool is_complete(const Mapping& mapping) { return std::ranges::count(mapping, -1) == 0; }

Mapping look_up(const std::vector<Reference>& references, const Table& table,
                const std::function<std::string(const Reference&)>& key_of) {
  Mapping mapping;
  for (const Reference& reference : references) {
    const auto found = table.find(key_of(reference));
    mapping.push_back(found == table.end() ? -1 : found->second);
  }
  return mapping;
}

// With each id of the file raised by `shift`.
template <typename Item>
Mapping by_id(const std::vector<Reference>& references, const std::vector<Item>& items, int shift = 0) {
  Table table;
  for (size_t index = 0; index < items.size(); ++index) table.emplace(items[index].id.text, index);
  return look_up(references, table, [&](const Reference& reference) {
    if (shift == 0) return reference.id;
    const std::optional<int64_t> id = reference.id.size() < 18 ? parse_integer(reference.id) : std::nullopt;
    return id ? std::to_string(*id + shift) : "";
  });
}

// Ultralytics writes a stem of digits as a number, which drops its leading zeros.
std::string image_key(std::string_view name) {
  std::string stem = fold(image_stem(name));
  return is_digits(stem) ? stem.substr(std::min(stem.find_first_not_of('0'), stem.size() - 1)) : stem;
}

// Of images with one stem, the one whose path ends most like the name.
Mapping by_file_name(const ResultsFile& written, const Split& split, std::string Reference::* field) {
  std::unordered_multimap<std::string, int> table;
  for (size_t index = 0; index < split.images.size(); ++index)
    table.emplace(image_key(split.images[index].path), index);
  Mapping mapping(written.images.size(), -1);
  for (size_t image = 0; image < mapping.size(); ++image) {
    const std::string& name = written.images[image].*field;
    int best = -1;
    for (auto [entry, end] = table.equal_range(image_key(name)); entry != end && !name.empty(); ++entry) {
      const int shared = shared_tail(split.images[entry->second].path, name);
      if (shared >= best) mapping[image] = shared > best ? entry->second : -1;
      best = std::max(best, shared);
    }
  }
  return mapping;
}

// Whether every name that was found leads where its id does.
bool agrees(const Mapping& named, const Mapping& ids) {
  return std::ranges::equal(named, ids,
                            [](int by_name, int by_number) { return by_name < 0 || by_name == by_number; });
}

// How many of a sample of the best detections lie on an object under some reading of the file's numbers.
class Evidence {
 public:
  Evidence(const ResultsFile& written, const Split& split) : split_(split) {
    constexpr size_t kMostImages = 1000;
    constexpr size_t kMostOfAnImage = 5;
    for (size_t image = 0; image < std::min(written.by_image.size(), kMostImages); ++image) {
      std::vector<Result>& best =
          sample_.emplace_back(std::min(written.by_image[image].size(), kMostOfAnImage));
      std::ranges::partial_sort_copy(written.by_image[image], best, std::greater(), &Result::score,
                                     &Result::score);
      size_ += static_cast<int>(best.size());
    }
  }

  // Without `labels`, on an object of any class.
  int hits(const Mapping& images, const Mapping& labels = {}) const {
    int count = 0;
    for (size_t image = 0; image < sample_.size(); ++image) {
      if (images[image] < 0) continue;
      for (const Result& result : sample_[image]) {
        const auto is_hit = [&](const Object& object) {
          return (labels.empty() || labels[result.label] == object.label) && kBoxIou(result, object) >= 0.5;
        };
        count += std::ranges::any_of(split_.images[images[image]].objects, is_hit) ? 1 : 0;
      }
    }
    return count;
  }

  // For each category the class on whose objects most of its detections lie; empty if two have the same.
  Mapping likeliest_labels(const Mapping& images, size_t categories) const {
    std::vector<std::map<int, int>> votes(categories);
    for (size_t image = 0; image < sample_.size(); ++image) {
      for (const Result& result : sample_[image]) {
        for (const Object& object : split_.images[images[image]].objects) {
          if (kBoxIou(result, object) >= 0.5) ++votes[result.label][object.label];
        }
      }
    }
    Mapping labels;
    for (const std::map<int, int>& counts : votes) {
      const int label = counts.empty()
                            ? -1
                            : std::ranges::max_element(counts, {}, &std::pair<const int, int>::second)->first;
      if (label >= 0 && std::ranges::count(labels, label) > 0) return {};
      labels.push_back(label);
    }
    return labels;
  }

  bool is_next_to_none(int hits) const { return size_ >= 5 && 5 * hits <= size_ && hits <= std::sqrt(size_); }

  // By more than chance gives a detector that has learnt nothing.
  bool is_clearly_more(int hits, int than) const {
    return hits > than && (hits == size_ || (hits >= 2 * than && hits - than > 2 * std::sqrt(hits + than)));
  }

 private:
  const Split& split_;
  SplitResults sample_;
  int size_ = 0;
};

const char* shift_in_words(int shift) { return shift > 0 ? "one too low" : "one too high"; }

[[noreturn]] void refuse_image(const ResultsFile& written, const Split& split, const Mapping& nearest,
                               std::string Reference::* field) {
  const Reference& image = written.images[std::ranges::find(nearest, -1) - nearest.begin()];
  std::string advice = "check --data and --split. `frcnn check --to-coco` writes the dataset's ids";
  for (const int shift : {1, -1}) {
    if (field == &Reference::id && is_complete(by_id(written.images, split.images, shift)))
      advice = fmt::format("all image ids look {}", shift_in_words(shift));
  }
  throw InputError("{}: detection {}: image {} is not in split '{}'; {}", written.file, image.first_detection,
                   excerpt((image.*field).empty() ? image.name + image.id : image.*field), split.name,
                   advice);
}

Mapping map_images(const ResultsFile& written, const Split& split, const Evidence& evidence) {
  Mapping named = by_file_name(written, split, &Reference::name);
  if (is_complete(named)) return named;
  Mapping ids = by_id(written.images, split.images);
  if (!agrees(named, ids)) refuse_image(written, split, named, &Reference::name);
  Mapping stems = by_file_name(written, split, &Reference::id);
  if (!is_complete(ids) && !is_complete(stems)) {
    refuse_image(written, split, std::ranges::count(stems, -1) < std::ranges::count(ids, -1) ? stems : ids,
                 &Reference::id);
  }
  const int hits = evidence.hits(ids);
  if (is_complete(stems) && (!is_complete(ids) || evidence.is_clearly_more(evidence.hits(stems), hits))) {
    log_warning("{}: its image ids fit the images' file names, not the dataset's ids, and are read so",
                written.file);
    return stems;
  }
  if (is_complete(stems) && evidence.hits(stems) > hits) {
    log_warning(
        "{}: its image ids are read as the dataset's; if they are file names, give each detection a "
        "\"file_name\"",
        written.file);
  }
  for (const int shift : {1, -1}) {
    if (!evidence.is_clearly_more(evidence.hits(by_id(written.images, split.images, shift)), hits)) continue;
    log_warning("{}: all image ids look {}; `frcnn check --to-coco` writes the dataset's", written.file,
                shift_in_words(shift));
    return ids;
  }
  if (evidence.is_next_to_none(hits)) {
    log_warning(
        "{}: hardly any of its best detections lies on an object; unless the detector is that poor, its "
        "image ids are not the dataset's, or its boxes are not x, y, width and height in pixels",
        written.file);
  }
  return ids;
}

// What looks wrong with the category ids, in words; empty if nothing does.
std::string diagnose_categories(const ResultsFile& written, const std::vector<ClassInfo>& classes,
                                const Mapping& images, const Evidence& evidence) {
  std::vector<ClassInfo> positions = classes;
  for (size_t label = 0; label < classes.size(); ++label) positions[label].id = {std::to_string(label)};
  const std::vector<std::pair<Mapping, std::string>> readings{
      {by_id(written.categories, classes, 1), "all category ids look one too low"},
      {by_id(written.categories, classes, -1), "all category ids look one too high"},
      {by_id(written.categories, positions),
       "the category ids look like positions in the list of classes, from 0"},
      {by_id(written.categories, positions, -1),
       "the category ids look like positions in the list of classes, from 1"}};
  const Mapping ids = by_id(written.categories, classes);
  const int as_written = evidence.hits(images, ids);
  int most = -1;
  std::string finding;
  for (const auto& [labels, words] : readings) {
    const int hits = evidence.hits(images, labels);
    const bool explains_unknown_ids = !is_complete(ids) && is_complete(labels) && hits >= as_written;
    if (hits <= most || !(explains_unknown_ids || evidence.is_clearly_more(hits, as_written))) continue;
    most = hits;
    finding = words;
  }
  const Mapping likeliest = evidence.likeliest_labels(images, written.categories.size());
  if (finding.empty() && !likeliest.empty() &&
      evidence.is_clearly_more(evidence.hits(images, likeliest), as_written)) {
    finding = "the category ids look as if they counted the classes in another order";
  }
  return finding.empty() ? finding
                         : finding + "; use the dataset's ids, or give each detection a \"category_name\"";
}

// Empty if the file names none of the classes. A name that is not known keeps its id if all the others do.
Mapping by_class_name(const ResultsFile& written, const std::vector<ClassInfo>& classes) {
  const Mapping ids = by_id(written.categories, classes);
  const bool has_unlisted_ids = !is_complete(ids);
  std::vector<std::string> names;
  for (const Reference& category : written.categories) {
    const bool id_is_a_name = category.name.empty() && !parse_double(category.id) && has_unlisted_ids;
    names.push_back(id_is_a_name ? category.id : category.name);
  }
  Mapping named = match_names(names, class_names(classes));
  if (!agrees(named, ids)) return named;
  for (size_t index = 0; index < named.size(); ++index) {
    const std::string& name = written.categories[index].name;
    if (named[index] >= 0 || ids[index] < 0 || name.empty()) continue;
    log_warning("{}: the dataset has no class '{}'; by its id it is read as '{}'", written.file,
                excerpt(name), classes[ids[index]].name);
    break;
  }
  return std::ranges::all_of(named, [](int label) { return label < 0; }) ? Mapping() : ids;
}

void account_for_unlisted(const ResultsFile& written, const Mapping& labels, size_t unlisted, size_t kept,
                          const std::string& finding) {
  constexpr size_t kMostNamed = 5;
  std::set<std::string> unknown;
  for (size_t index = 0; index < labels.size() && unknown.size() < kMostNamed; ++index) {
    const Reference& category = written.categories[index];
    if (labels[index] < 0) unknown.insert(excerpt(category.name.empty() ? category.id : category.name));
  }
  const std::string ids = join({unknown.begin(), unknown.end()}, ", ");
  if (unlisted > 0 && kept == 0) {
    throw InputError("{}: the dataset lists none of its category ids, such as {}; {}", written.file, ids,
                     finding.empty() ? "use the dataset's ids" : finding);
  }
  if (unlisted > 0) {
    log_warning("{}: left out {} of {} detections, whose category ids the dataset does not list, such as {}",
                written.file, unlisted, kept + unlisted, ids);
  }
  if (!finding.empty()) log_warning("{}: {}", written.file, finding);
}

}  // namespace

SplitResults map_results(ResultsFile written, const Split& split, const std::vector<ClassInfo>& classes) {
  const Evidence evidence(written, split);
  const Mapping images = map_images(written, split, evidence);
  Mapping labels = by_class_name(written, classes);
  const std::string finding = labels.empty() ? diagnose_categories(written, classes, images, evidence) : "";
  if (labels.empty()) labels = by_id(written.categories, classes);

  SplitResults results(split.images.size());
  size_t kept = 0;
  size_t unlisted = 0;
  for (size_t image = 0; image < images.size(); ++image) {
    std::vector<Result> own = std::move(written.by_image[image]);
    for (Result& result : own) result.label = labels[result.label];
    unlisted += std::erase_if(own, [](const Result& result) { return result.label < 0; });
    kept += own.size();
    results[images[image]].insert(results[images[image]].end(), own.begin(), own.end());
  }
  account_for_unlisted(written, labels, unlisted, kept, finding);
  return results;
}

}  // namespace frcnn
