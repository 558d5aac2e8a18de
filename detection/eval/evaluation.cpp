#include "detection/eval/evaluation.h"

#include <algorithm>
#include <numeric>
#include <tuple>

#include "common/error.h"
#include "common/log.h"
#include "common/parallel.h"
#include "common/text.h"
#include "data/dataset/keypoints.h"
#include "data/files/paths.h"
#include "detection/eval/average_precision.h"
#include "detection/eval/errors.h"
#include "detection/eval/mask_overlap.h"
#include "detection/eval/point_overlap.h"
#include "detection/eval/thresholds.h"

namespace frcnn {
namespace {

using SplitMatches = std::vector<std::vector<Match>>;  // one entry for each image

// Equal scores are ranked by image id, as in pycocotools, so the order of a file's images does not matter.
std::vector<size_t> images_by_id(const Split& split) {
  std::vector<std::tuple<int64_t, std::string_view, size_t>> keys;
  keys.reserve(split.images.size());
  for (const ImageRecord& image : split.images) {
    keys.emplace_back(parse_integer(image.id.text).value_or(INT64_MAX), image.id.text, keys.size());
  }
  std::ranges::sort(keys);
  std::vector<size_t> order(keys.size());
  std::ranges::transform(keys, order.begin(), [](const auto& key) { return std::get<2>(key); });
  return order;
}

std::vector<ClassEvaluation> evaluate_classes(const Split& split, const std::vector<ClassInfo>& classes,
                                              const SplitMatches& matches) {
  std::vector<std::vector<Match>> by_class(classes.size());
  std::vector<CountBySize> objects(classes.size());
  for (const size_t image : images_by_id(split)) {
    for (const Match& match : matches[image]) by_class.at(match.label).push_back(match);
    for (const Object& object : split.images[image].objects) {
      for (int size_range = 0; size_range < kSizeRanges; ++size_range) {
        if (counts_in(object, size_range)) ++objects.at(object.label)[size_range];
      }
    }
  }
  std::vector<ClassEvaluation> evaluations(classes.size());
  parallel_for_each(classes.size(), [&](size_t label) {
    std::vector<Match>& ranked = by_class[label];
    std::ranges::stable_sort(ranked, [](const Match& a, const Match& b) { return a.score > b.score; });
    evaluations[label] = {class_metrics(ranked, objects[label]), Thresholds{}, classes[label].name,
                          objects[label][kAnySize]};
  });
  return evaluations;
}

void add_thresholds(Evaluation& evaluation, const Split& split, const SplitMatches& matches,
                    std::optional<double> outcome_threshold) {
  std::vector<Verdict> ranked;
  for (size_t image = 0; image < matches.size(); ++image)
    std::ranges::copy(verdicts_of(matches[image], split.images[image].objects), std::back_inserter(ranked));
  std::ranges::sort(ranked, std::greater(), &Verdict::score);
  std::vector<std::vector<Verdict>> by_class(evaluation.per_class.size());
  for (const Verdict& verdict : ranked) by_class[verdict.label].push_back(verdict);
  int objects = 0;
  for (const ClassEvaluation& of_class : evaluation.per_class) objects += of_class.objects;

  Thresholds& pooled = evaluation;
  pooled = sweep_thresholds(ranked, objects);
  double& threshold = evaluation.outcome_threshold;
  threshold = outcome_threshold.value_or(pooled.best_f1 ? pooled.best_f1->score_threshold : threshold);
  pooled.shared = operating_point(threshold, ranked, objects);
  parallel_for_each(by_class.size(), [&](size_t label) {
    ClassEvaluation& of_class = evaluation.per_class[label];
    static_cast<Thresholds&>(of_class) = sweep_thresholds(by_class[label], of_class.objects);
    of_class.shared = operating_point(threshold, by_class[label], of_class.objects);
  });
}

void add_errors(Evaluation& evaluation, const Split& split, const SplitResults& results,
                const SplitMatches& matches, const Overlap& overlap) {
  Outcomes& total = evaluation.outcomes;
  std::vector<ImageErrors> by_image(matches.size());
  parallel_for_each(matches.size(), [&](size_t image) {
    by_image[image] =
        analyse_errors(split.images[image].objects, results[image], matches[image],
                       evaluation.outcome_threshold, static_cast<int>(evaluation.per_class.size()), overlap);
  });
  std::vector<SuspectLabel>& suspects = evaluation.suspect_labels;
  for (const ImageErrors& errors : by_image) {
    for (const SuspectLabel& suspect : errors.suspects)
      suspects.emplace_back(suspect).image = evaluation.per_image.size();
    const Outcomes& outcomes = errors.outcomes;
    evaluation.per_image.push_back(outcomes);
    total.objects += outcomes.objects;
    total.correct += outcomes.correct;
    for (const ErrorField& field : kErrorFields) total.*field.count += outcomes.*field.count;
    for (const Confusion& cell : errors.confusions) ++evaluation.confusion[cell];
  }
  constexpr size_t kMostSuspects = 1000;
  std::ranges::stable_sort(suspects, std::greater(), &SuspectLabel::suspicion);
  suspects.resize(std::min(suspects.size(), kMostSuspects));
  for (SuspectLabel& suspect : suspects) {
    suspect.image_id = split.images[suspect.image].id;
    suspect.file_name = name_of(split.images[suspect.image].path);
  }
}

void warn_if_limit_binds(int limit, const SplitResults& results, const SplitMatches& matches) {
  size_t left_out = 0;
  for (size_t image = 0; image < results.size(); ++image)
    left_out += results[image].size() - matches[image].size();
  if (left_out > 0) {
    log_warning("the limit of {} detections of a class in an image leaves out {}; raise --max-detections",
                limit, left_out);
  }
}

}  // namespace

Evaluation evaluate(const Split& split, const std::vector<ClassInfo>& classes, const SplitResults& results,
                    const EvaluationSettings& settings) {
  const int limit = settings.max_detections;
  if (limit < 1) throw InputError("the limit on detections is {}; it must be at least 1", limit);
  SplitMatches matches(split.images.size());
  parallel_for_each(matches.size(), [&](size_t image) {
    matches[image] =
        match_image(split.images[image], results.at(image), classes.size(), limit, settings.overlap);
  });
  const std::vector<ClassEvaluation> per_class = evaluate_classes(split, classes, matches);
  Evaluation evaluation{mean_over(per_class), Thresholds{}, static_cast<int>(matches.size()), limit,
                        per_class};
  add_thresholds(evaluation, split, matches, settings.outcome_threshold);
  add_errors(evaluation, split, results, matches, settings.overlap);
  if (settings.warns_of_limit) warn_if_limit_binds(limit, results, matches);
  evaluation.overlap = settings.overlap;
  return evaluation;
}

ImageRecord as_measured(ImageRecord image, Measure measure) {
  if (measure == Measure::kMasks) return with_masks_as_runs(std::move(image));
  for (Object& object : image.objects)
    object.difficult |= measure == Measure::kKeypoints && !object.crowd && !is_pose(object.shape);
  return image;
}

Evaluation evaluate_by(Measure measure, Split split, const std::vector<ClassInfo>& classes,
                       const SplitResults& results, EvaluationSettings settings, const Skeleton& skeleton) {
  // Upright boxes count as rotated ones only beside real ones.
  const bool is_unlabelled = measure == Measure::kRotated && count_labelled(split, measure) == 0;
  parallel_for_each(split.images.size(), [&](size_t index) {
    ImageRecord& image = split.images[index];
    image = as_measured(std::move(image), measure);
    for (Object& object : image.objects) object.crowd |= is_unlabelled;
  });
  if (measure == Measure::kMasks) settings.overlap = mask_iou;
  if (measure == Measure::kRotated) settings.overlap = rotated_iou;
  if (measure == Measure::kKeypoints) settings.overlap = keypoint_similarity(oks_sigmas(skeleton));
  Evaluation evaluation = evaluate(split, classes, results, settings);
  evaluation.measure = measure;
  return evaluation;
}

Evaluation evaluate_heads(const Split& split, const std::vector<ClassInfo>& classes,
                          const SplitResults& results, const EvaluationSettings& settings,
                          const ShapeKinds& kinds) {
  Evaluation evaluation = evaluate(split, classes, results, settings);
  const bool is_sparse = std::ranges::all_of(
      split.images, [](const ImageRecord& image) { return image.objects.size() <= kCocoPoseLimit; });
  for (const Measure measure : measures_of(kinds)) {
    EvaluationSettings own = settings;
    own.warns_of_limit = false;
    if (measure == Measure::kKeypoints && is_sparse)
      own.max_detections = std::min(own.max_detections, kCocoPoseLimit);
    evaluation.of_shapes.push_back(evaluate_by(measure, split, classes, results, own, kinds.skeleton));
  }
  return evaluation;
}

const Evaluation& Evaluation::leading() const {
  const auto last =
      std::find_if(of_shapes.rbegin(), of_shapes.rend(), [](const Metrics& each) { return each.ap; });
  return last != of_shapes.rend() ? *last : *this;
}

}  // namespace frcnn
