#include <algorithm>
#include <set>

#include "apps/commands.h"
#include "common/error.h"
#include "common/log.h"
#include "data/classes.h"
#include "data/load_dataset.h"
#include "data/related_images.h"
#include "data/splits.h"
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

// The results may be of a run that held its images out by name.
void hold_out_as_for(const WrittenResults& results, Dataset& dataset, DataOptions data) {
  const bool may_differ = data.holdout_by == HoldoutBy::kAuto && has_related_images(dataset.splits.front());
  Dataset by_name = may_differ ? dataset : Dataset();
  ensure_train_and_val(dataset, data);
  const Split& val = select_split(dataset, "val");
  const bool fits = has_images_of(val, results);
  if (!may_differ || (fits && results.images.size() == val.images.size())) return;
  log_info("the results do not cover just those; trying data.holdout_by=name");
  data.holdout_by = HoldoutBy::kName;
  ensure_train_and_val(by_name, data);
  const Split& other = select_split(by_name, "val");
  if (has_images_of(other, results) && (!fits || other.images.size() < val.images.size()))
    dataset = std::move(by_name);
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
                     "How many detections of a class count in an image (default 100)");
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
  const Evaluation evaluation = evaluate_results(split, classes, results, max_detections);
  fmt::print("{}\n", json ? to_json(evaluation) : to_table(evaluation));
  return 0;
}

}  // namespace frcnn
