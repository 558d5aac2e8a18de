#include "detection/train/suit_shapes.h"

#include <algorithm>

#include "common/error.h"
#include "common/log.h"
#include "data/dataset/keypoints.h"
#include "detection/eval/measure.h"

namespace frcnn {
namespace {

using Keys = std::set<std::string>;

// A head that only comes with the starting weights is dropped if the data cannot train it.
void suit_head(const TrainingJob& job, Measure measure, bool& has_head, bool is_asked_for) {
  const MeasureWords& words = words_for(measure);
  if (!has_head) return;
  if (count_labelled(job.train(), measure) > 0) {
    if (count_labelled(job.val(), measure) == 0)
      log_warning("the validation split has no {}, so they have no say in choosing the best model",
                  words.shapes);
  } else if (is_asked_for) {
    throw InputError(
        "model.{} is true, but the training objects have no {}; `frcnn check` shows what was read",
        words.name, words.shapes);
  } else {
    log_info("  the data has no {}, so the {} head of model.weights is left out", words.shapes, words.kind);
    has_head = false;
  }
}

std::vector<std::string> labelled_names(const Dataset& dataset) {
  std::vector<std::string> names;
  for (const int point : labelled_keypoints(dataset)) names.push_back(dataset.skeleton.names[point]);
  return names;
}

// The user's keys come first unless they are empty, then the dataset, and then the starting weights if they
// name the same points.
void settle_skeleton(TrainingJob& job, const Keys& given, bool resumes) {
  Skeleton& skeleton = job.config.model.skeleton;
  const Skeleton& of_data = job.dataset.skeleton;
  const auto is_given = [&](const std::string& key, const auto& value) {
    return !value.empty() && (resumes || given.contains("model.skeleton." + key));
  };
  if (!is_given("names", skeleton.names) && !job.config.data.classes.empty())
    order_keypoints(job.dataset, labelled_names(job.dataset));
  const bool is_inherited =
      !are_numbers(skeleton.names) && std::ranges::is_permutation(skeleton.names, of_data.names);
  if (is_inherited) order_keypoints(job.dataset, skeleton.names);
  skeleton.names = of_data.names;
  const auto settle = [&]<typename T>(const char* key, T Skeleton::* field) {
    if (!is_given(key, skeleton.*field) && (!is_inherited || !(of_data.*field).empty()))
      skeleton.*field = of_data.*field;
  };
  settle("limbs", &Skeleton::limbs);
  settle("flip", &Skeleton::flip);
  settle("sigmas", &Skeleton::sigmas);
  if (skeleton.flip.empty()) skeleton.flip = flip_by_names(skeleton.names);
  if (!is_given("classes", skeleton.classes)) skeleton.classes = keypoints_by_class(job.dataset, job.train());
  skeleton.validate();
  for (const auto& [name, points] : skeleton.classes) {
    if (std::ranges::count(job.dataset.classes, name, &ClassInfo::name) == 0)
      throw InputError("model.skeleton.classes names '{}', which is no class of the dataset",
                       printable(name));
  }
  std::vector<std::string> pairs;
  for (int point = 0; point < std::ssize(skeleton.flip); ++point) {
    if (point < skeleton.flip[point])
      pairs.push_back(skeleton.names[point] + " with " + skeleton.names[skeleton.flip[point]]);
  }
  log_info("  {} keypoints ({}){}", skeleton.size(), printable(list_some(skeleton.names)),
           pairs.empty() ? "" : "; a flip exchanges " + printable(list_some(pairs)));
}

void suit_flips(Config& config, const Keys& given) {
  if (!config.model.skeleton.flip.empty()) return;
  constexpr const char* kReason =
      "it is not known which keypoints change places in a mirror; model.skeleton.flip says so";
  AugmentOptions& augment = config.augment;
  for (const auto& [key, chance] : {std::pair{"augment.horizontal_flip", augment.horizontal_flip},
                                    {"augment.vertical_flip", augment.vertical_flip}}) {
    if (chance > 0 && given.contains(key))
      throw InputError("{} is {}, but must be 0 while {}", key, chance, kReason);
  }
  if (augment.horizontal_flip + augment.vertical_flip > 0)
    log_info("  images are not flipped, since {}", kReason);
  augment.horizontal_flip = augment.vertical_flip = 0;
}

}  // namespace

void suit_shapes(TrainingJob& job, const Keys& given, bool resumes) {
  ModelOptions& model = job.config.model;
  if (job.dataset.unread_masks > 0) {
    log_info(
        "  the data has {} masks, which are not used; model.masks=true learns them, and model.rotated=true "
        "the "
        "rotated box around each",
        job.dataset.unread_masks);
  }
  if (job.dataset.unread_keypoints > 0)
    log_info("  {} objects have keypoints, which are not used; model.keypoints=true learns them",
             job.dataset.unread_keypoints);
  suit_head(job, Measure::kMasks, model.masks, resumes || given.contains("model.masks"));
  if (job.config.augment.copy_paste > 0 && !model.masks && given.contains("augment.copy_paste"))
    throw InputError("augment.copy_paste cuts objects out by their masks, and so needs model.masks=true");
  suit_head(job, Measure::kKeypoints, model.keypoints, resumes || given.contains("model.keypoints"));
  suit_head(job, Measure::kRotated, model.rotated, resumes || given.contains("model.rotated"));
  if (!model.keypoints) return;
  settle_skeleton(job, given, resumes);
  suit_flips(job.config, given);
}

}  // namespace frcnn
