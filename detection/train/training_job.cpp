#include "detection/train/training_job.h"

#include <algorithm>
#include <map>
#include <utility>

#include "common/error.h"
#include "common/files.h"
#include "common/log.h"
#include "common/parallel.h"
#include "data/check/box_shapes.h"
#include "data/dataset/classes.h"
#include "data/dataset/holdout.h"
#include "data/dataset/splits.h"
#include "data/formats/load_dataset.h"
#include "data/images/images.h"
#include "data/loader/class_weights.h"
#include "detection/config/limits.h"
#include "detection/train/suit_length.h"
#include "detection/train/suit_shapes.h"

namespace frcnn {
namespace {

// Returns the fingerprint of the split that `val` was held out of, or nothing if the data had a `val`.
std::string divide_splits(Dataset& dataset, const DataOptions& options) {
  const auto named = [&](const char* name) { return std::ranges::find(dataset.splits, name, &Split::name); };
  std::string divided;
  if (!dataset.splits.empty() && (named("val") == dataset.splits.end() || dataset.splits.size() == 1)) {
    divided = fingerprint(named("train") == dataset.splits.end() ? dataset.splits.front() : *named("train"));
  }
  ensure_train_and_val(dataset, options);
  return divided;
}

// Goes by the files' headers. The loader finds what only decoding shows.
void check_training_images(const TrainingJob& job) {
  std::map<std::string_view, const Problem*> faults;
  for (const Problem& problem : job.dataset.problems) {
    if (problem.kind == kMissingImage || problem.kind == kUnreadableImage || problem.kind == kSizeMismatch) {
      faults[problem.file] = &problem;
    }
  }
  const std::vector<ImageRecord>& images = job.train().images;
  const auto is_unusable = [&](const ImageRecord& image) { return faults.contains(image.path); };
  const auto count = std::ranges::count_if(images, is_unusable);
  if (static_cast<double>(count) <= job.config.data.max_unreadable_share * static_cast<double>(images.size()))
    return;
  const Problem& first = *faults.at(std::ranges::find_if(images, is_unusable)->path);
  throw InputError(
      "{}: {}\nIn all, {} of {} training images are unusable; mend them, or raise data.max_unreadable_share.",
      first.file, first.message, count, images.size());
}

void check_validation_images(const Split& val, const InputOptions& input, const RankInfo& self) {
  try {
    parallel_for_each(val.images.size(), [&](size_t index) {
      if (static_cast<int>(index % self.size) == self.rank) read_input_image(val.images[index], input);
    });
  } catch (const InputError& error) {
    throw InputError("{}\nValidation needs every one of its images; `frcnn check` lists all that are bad.",
                     error.what());
  }
}

void suit_boxes(TrainingJob& job) {
  const InputOptions& input = job.config.input;
  AnchorOptions& anchors = job.config.model.anchors;
  if (anchors.fits_data) {
    anchors = fit_anchors(anchors, job.train(), input);
    log_info("  anchors of {} to {} pixels (model.anchors.sizes=auto)", anchors.sizes.front(),
             anchors.sizes.back());
  }
  const BoxShapes boxes = measure_boxes({&job.train(), 1}, input);
  if (boxes.count == 0 || boxes.side[2] >= kTinySide) return;
  log_warning(
      "most boxes are under {} pixels at this input size; raise input.short_side and input.max_side{}",
      kTinySide, boxes.suggested_tile > 0 ? fmt::format(", or set input.tile={}", boxes.suggested_tile) : "");
}

void suit_density(TrainingJob& job, const Recipe& recipe, bool resumes) {
  const Density density = measure_density({&job.train(), &job.val()}, job.config.input);
  if (!resumes) {
    const std::vector<std::string> changes = fit_limits(job.config, density, recipe.given);
    if (!changes.empty()) log_info("  for up to {} objects at once: {}", density.most, join(changes, " "));
  }
  if (const std::string low = describe_low_limits(job.config, density); !low.empty()) log_warning("{}", low);
}

void keep_choices(Config& config, const Config& saved) {
  keep_length_choices(config, saved);
  if (std::exchange(config.model.anchors.fits_data, false))
    config.model.anchors.sizes = saved.model.anchors.sizes;
  if (config.data.holdout_by == HoldoutBy::kAuto) config.data.holdout_by = saved.data.holdout_by;
}

}  // namespace

const Split& TrainingJob::train() const { return select_split(dataset, "train"); }

const Split& TrainingJob::val() const { return select_split(dataset, "val"); }

Sampler TrainingJob::sampler() const {
  return {train(), config.input, config.augment, config.train.batch_size,
          static_cast<uint64_t>(config.train.seed)};
}

void TrainingJob::settle_length() {
  const std::vector<std::string> changes = suit_length(config, sampler().steps_per_epoch());
  if (!changes.empty()) log_info("  for a run of this length: {}", join(changes, " "));
}

std::string TrainingJob::data_fingerprint() const {
  std::string text = fingerprint(train()) + "-" + fingerprint(val());
  if (config.model.masks) text += "-" + fingerprint_of_masks(train()) + "-" + fingerprint_of_masks(val());
  if (config.model.keypoints || config.model.rotated)
    text += "-" + fingerprint_of_points(train()) + "-" + fingerprint_of_points(val());
  return text;
}

TrainingJob prepare_job(const Recipe& recipe, const RankInfo& self, const Model* resumed) {
  Config config = recipe.config;
  if (config.data.path.empty())
    throw InputError("there is no dataset to train on; give --data PATH or set data.path");
  TrainingJob job;
  if (resumed != nullptr) {
    keep_choices(config, resumed->config);
    const DataUse use{.is_of_a_run = true, .model_classes = class_names(resumed->classes)};
    job.dataset =
        load_dataset(config.data, Images::kNeeded, config.model.data_use(use), OtherFormats::kIgnored);
  } else {
    DataUse use = config.model.data_use();
    if (!recipe.given.contains("model.skeleton.names"))
      use.model_keypoints.clear();  // Those of model.weights may be others.
    job.dataset = load_dataset(config.data, Images::kNeeded, use);
  }
  announce(job.dataset);
  std::vector<std::string> paths = config.data.paths();
  for (std::string& path : paths) path = fs::weakly_canonical(fs::absolute(path));
  config.data.set_paths(paths);
  chosen_classes(job.dataset.classes, config.test.classes);  // refuses unknown names
  config.data.holdout_by = holdout_rule(config.data);
  config.data.holdout_of = divide_splits(job.dataset, config.data);
  if (config.input.bit_depth == 0) config.input.bit_depth = measure_bit_depth(job.train());
  job.config = std::move(config);

  class_weights(job.train(), job.dataset.classes, job.config.loss.class_weights);  // refuses unknown names
  check_training_images(job);
  suit_shapes(job, recipe.given, resumed != nullptr);
  suit_boxes(job);
  suit_density(job, recipe, resumed != nullptr);
  if (!job.config.train.awaits_timing()) job.settle_length();
  check_validation_images(job.val(), job.config.input, self);
  if (job.config.model.weights == "none" && job.config.model.backbone_has(Norm::kFrozen)) {
    log_warning("a frozen norm learns poorly without pretrained weights; set model.norm to batch or group");
  }
  return job;
}

}  // namespace frcnn
