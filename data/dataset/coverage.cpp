#include "data/dataset/coverage.h"

#include <map>
#include <numeric>

namespace frcnn {

std::vector<bool> known_classes(const Coverage& coverage, const std::vector<Object>& objects,
                                size_t classes) {
  std::vector<bool> known(classes);
  for (const int label : coverage.searched) known.at(label) = true;
  for (const Object& object : objects) known.at(object.label) = true;
  for (const int label : coverage.incomplete) known.at(label) = false;
  return known;
}

void cover_listed_classes(Dataset& dataset) {
  if (dataset.classes.empty()) return;
  Coverage own{.searched = std::vector<int>(dataset.classes.size())};
  std::iota(own.searched.begin(), own.searched.end(), 0);
  const auto shared = std::make_shared<const Coverage>(std::move(own));
  for (Split& split : dataset.splits) {
    for (ImageRecord& image : split.images) {
      if (!image.coverage) image.coverage = shared;
    }
  }
}

void relabel_coverage(Dataset& dataset, const std::vector<int>& new_labels) {
  // The images of one joined dataset share one coverage, and go on doing so.
  std::map<std::shared_ptr<const Coverage>, std::shared_ptr<const Coverage>> done;
  for (Split& split : dataset.splits) {
    for (ImageRecord& image : split.images) {
      if (!image.coverage) continue;
      std::shared_ptr<const Coverage>& relabelled = done[image.coverage];
      if (!relabelled) {
        Coverage coverage = *image.coverage;
        for (std::vector<int>* labels : {&coverage.searched, &coverage.incomplete}) {
          for (int& label : *labels) label = new_labels[label];
          std::erase(*labels, -1);
        }
        relabelled = std::make_shared<const Coverage>(std::move(coverage));
      }
      image.coverage = relabelled;
    }
  }
}

void forget_coverage(Dataset& dataset) {
  for (Split& split : dataset.splits) {
    for (ImageRecord& image : split.images) image.coverage = nullptr;
  }
}

}  // namespace frcnn
