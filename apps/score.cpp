#include <algorithm>
#include <set>

#include "apps/commands.h"
#include "common/error.h"
#include "common/log.h"
#include "data/check/density.h"
#include "data/dataset/classes.h"
#include "data/dataset/related_images.h"
#include "data/dataset/splits.h"
#include "data/dataset/video_frames.h"
#include "data/formats/load_dataset.h"
#include "detection/config/config.h"
#include "detection/eval/evaluation.h"
#include "detection/eval/written_results.h"

namespace frcnn {
namespace {

bool has_related_images(const Split& split) {
  std::set<std::string> sources;
  return !std::ranges::all_of(
      split.images, [&](const ImageRecord& image) { return sources.insert(source_of(image.path)).second; });
}

// The results may be of a run that held its images out by another rule.
void hold_out_as_for(const WrittenResults& results, Dataset& dataset, DataOptions data) {
  std::vector<std::pair<HoldoutBy, const char*>> others;
  if (const Split& first = dataset.splits.front(); data.holdout_by == HoldoutBy::kAuto) {
    if (!find_videos(first, first.images.size()).empty()) others.emplace_back(HoldoutBy::kSource, "source");
    if (has_related_images(first)) others.emplace_back(HoldoutBy::kName, "name");
  }
  const Dataset whole = others.empty() ? Dataset() : dataset;
  ensure_train_and_val(dataset, data);
  for (const auto& [rule, name] : others) {
    const Split& val = select_split(dataset, "val");
    const bool fits = has_images_of(val, results);
    if (fits && results.images.size() == val.images.size()) return;
    log_info("the results do not cover just those; trying data.holdout_by={}", name);
    data.holdout_by = rule;
    Dataset divided = whole;
    ensure_train_and_val(divided, data);
    const Split& other = select_split(divided, "val");
    if (has_images_of(other, results) && (!fits || other.images.size() < val.images.size()))
      dataset = std::move(divided);
  }
}

}  // namespace

int score_command(Arguments& arguments) {
  std::string file;
  std::vector<std::string> overrides;
  Config config;
  DataOptions& data = config.data;
  std::vector<std::string> paths;
  std::string split_name;
  int max_detections = 100;
  bool json = false;
  arguments.required("RESULTS", file, "Detections in COCO's results format");
  arguments.optional("KEY=VALUE", overrides, "Config keys under data, such as data.encoding=gbk");
  arguments.repeated("--data", paths, kDataHelp);
  arguments.optional("--split", split_name,
                     "The split that the detections are of (default: val, or the only one)");
  arguments.optional("--max-detections", max_detections,
                     "How many detections of a class count in an image (default 100, or all where an image "
                     "has more objects)");
  arguments.flag("--json", json, "Print the result as JSON");
  arguments.parse();
  if (paths.empty()) throw InputError("--data is required; see `frcnn score --help`");
  data.set_paths(paths);
  if (max_detections < 1) throw InputError("--max-detections is {}; it must be at least 1", max_detections);
  for (const std::string& change : overrides) {
    if (!change.starts_with("data."))
      throw InputError("'{}': `score` takes one results file, and keys under `data`", change);
  }
  apply_overrides(config, overrides);

  Dataset dataset = load_dataset(data, Images::kNotNeeded);
  announce(dataset);
  WrittenResults written = read_written_results(file);
  if (split_name == "val" && std::ranges::count(dataset.splits, split_name, &Split::name) == 0) {
    hold_out_as_for(written, dataset, data);
  }
  const Split& split = select_split(dataset, split_name);
  const std::vector<ClassInfo> classes = classes_of(dataset, split);
  const SplitResults results = place_results(std::move(written), split, classes);
  const auto bare = static_cast<size_t>(std::ranges::count_if(results, std::ranges::empty));
  if (2 * bare > results.size()) {
    log_warning("{}: has no detection in {} of the {} images of split '{}', and all of them count", file,
                bare, results.size(), split.name);
  }
  const int most = measure_density({&split}, {}).most;
  if (most > max_detections && arguments.given("--max-detections")) {
    log_warning("an image has {} objects, so --max-detections {} may cap recall", most, max_detections);
  } else if (most > max_detections) {
    log_info("an image has {} objects, so every detection counts; --max-detections {} is COCO's limit", most,
             max_detections);
    for (const std::vector<Result>& found : results)
      max_detections = std::max({max_detections, most, static_cast<int>(found.size())});
  }
  const Evaluation evaluation = evaluate_results(split, classes, results, max_detections);
  fmt::print("{}\n", json ? to_json(evaluation) : to_table(evaluation));
  return 0;
}

}  // namespace frcnn
