#include "detection/infer/evaluation_data.h"

#include <algorithm>

#include "common/error.h"
#include "common/log.h"
#include "data/dataset/classes.h"
#include "data/dataset/coverage.h"
#include "data/dataset/splits.h"
#include "data/formats/load_dataset.h"

namespace frcnn {

DataOptions data_options_at(const DataOptions& trained, const std::vector<std::string>& paths) {
  DataOptions options = trained;
  options.set_paths(paths);
  std::error_code ignored;
  const auto is_same = [&](const std::string& a, const std::string& b) {
    return fs::equivalent(a, b, ignored);
  };
  if (std::ranges::equal(trained.paths(), paths, is_same)) return options;
  options.needs_every_rename = false;
  options.format = DataFormat::kAuto;
  options.is_of_a_run = false;
  for (std::string* part : {&options.train, &options.val, &options.test, &options.images}) {
    if (fs::path(*part).is_absolute() || !fs::exists(fs::path(options.path) / *part, ignored)) part->clear();
  }
  return options;
}

Dataset load_evaluation_data(const Model& model, const std::string& split) {
  DataOptions options = model.config.data;
  options.model_classes = class_names(model.classes);
  if (options.path.empty()) throw InputError("the model names no dataset; give --data PATH");
  Dataset dataset = load_dataset(options, Images::kNeeded);
  announce(dataset);
  const bool was_divided =
      !options.holdout_of.empty() && std::ranges::any_of(dataset.splits, [&](const Split& candidate) {
        return fingerprint(candidate) == options.holdout_of;
      });
  if (was_divided && split != "all") ensure_train_and_val(dataset, options);

  const std::string name = select_split(dataset, split).name;
  if (!options.holdout_of.empty() && name == "all") {
    log_warning("evaluating all of the images, {} those that the model was trained on",
                was_divided ? "including" : "which may include");
  }
  const std::vector<int> listed = match_names(options.model_classes, class_names(dataset.classes));
  if (options.unlabelled_classes == UnlabelledClasses::kUnknown && std::ranges::count(listed, -1) > 0)
    cover_listed_classes(dataset);
  align_classes(dataset, model.classes, name);
  std::erase_if(dataset.splits, [&](const Split& other) { return other.name != name; });
  return dataset;
}

}  // namespace frcnn
