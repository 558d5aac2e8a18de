#include "data/loader/class_weights.h"

#include <cmath>

#include "data/dataset/classes.h"

namespace frcnn {
namespace {

double raw_weight(double boxes, const ClassWeightOptions& options) {
  if (options.scheme == ClassWeighting::kInverseFrequency) return 1 / boxes;
  if (options.scheme == ClassWeighting::kEffectiveNumber)
    return (1 - options.beta) / (1 - std::pow(options.beta, boxes));
  return 1;
}

}  // namespace

std::vector<float> class_weights(const Split& split, const std::vector<ClassInfo>& classes,
                                 const ClassWeightOptions& options) {
  std::vector<double> counts(classes.size());
  for (const ImageRecord& image : split.images) {
    for (const Object& object : image.objects) counts.at(object.label) += object.ignored() ? 0 : 1;
  }
  double boxes = 0;
  double weighted_boxes = 0;
  for (const double count : counts) {
    boxes += count;
    if (count > 0) weighted_boxes += count * raw_weight(count, options);
  }
  std::vector<float> weights;
  for (size_t label = 0; label < classes.size(); ++label) {
    const double count = counts[label];
    weights.push_back(count > 0 ? static_cast<float>(raw_weight(count, options) * boxes / weighted_boxes)
                                : 1.0F);
  }
  std::vector<std::string> named;
  named.reserve(options.by_name.size());
  for (const auto& [name, factor] : options.by_name) named.push_back(name);
  const std::vector<int> labels =
      require_classes(named, class_names(classes), "loss.class_weights.by_name", "the dataset");
  for (size_t index = 0; index < named.size(); ++index)
    weights[labels[index]] *= static_cast<float>(options.by_name.at(named[index]));
  return weights;
}

}  // namespace frcnn
