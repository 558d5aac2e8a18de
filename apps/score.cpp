#include <algorithm>

#include "apps/commands.h"
#include "common/error.h"
#include "common/log.h"
#include "data/load_dataset.h"
#include "detection/eval/evaluation.h"

namespace frcnn {

int score_command(Arguments& arguments) {
  std::string file;
  DataOptions data;
  std::string split_name;
  int max_detections = 100;
  bool json = false;
  arguments.required("RESULTS", file, "Detections in COCO's results format");
  arguments.required("--data", data.path, "A dataset folder, a COCO JSON file or a YOLO data.yaml");
  arguments.optional("--split", split_name,
                     "The split that the detections are of (default: val, or the only one)");
  arguments.optional("--max-detections", max_detections,
                     "How many detections of a class count in an image (default 100)");
  arguments.flag("--json", json, "Print the result as JSON");
  arguments.parse();
  if (max_detections < 1) throw InputError("--max-detections is {}; it must be at least 1", max_detections);

  Dataset dataset = load_dataset(data, Images::kNotNeeded);
  announce(dataset);
  if (split_name == "val" && std::ranges::count(dataset.splits, split_name, &Split::name) == 0) {
    ensure_train_and_val(dataset, data);
  }
  const Split& split = select_split(dataset, split_name);
  const std::vector<ClassInfo> classes = classes_of(dataset, split);
  const SplitResults results = read_results(file, split, classes);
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
