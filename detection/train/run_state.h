#pragma once

#include "detection/io/model_file.h"
#include "detection/train/training_job.h"

namespace frcnn {

// Where a run stands. The place in the data and in the schedule both follow from `done`.
struct RunState {
  int done = 0;
  int validated_at = 0;
  int best_at = 0;
  double best_ap = 0;
  double best_ap50 = 0;
  int stale_validations = 0;       // since AP last rose
  std::optional<double> start_ap;  // of model.weights, where those are a detector of some of the classes
  std::string data_fingerprint;
  std::optional<std::string> shipped_config;  // Recipe::shipped_name of the call that began the run, if known

  bool has_run_out_of_patience(const TrainOptions& options) const {
    return options.patience > 0 && stale_validations >= options.patience;
  }

  // The starting weights, of step 0, are the best only if they find something.
  bool has_best() const { return best_at > 0 || best_ap > 0; }
  bool is_no_better_than_start() const { return start_ap > 0 && best_ap <= start_ap; }

  Standing standing() const { return {done, has_best() ? std::optional(best_ap) : std::nullopt}; }
  void save(TensorFile& state) const;
  static RunState load(const TensorFile& state);
};

// InputError naming the change, if `job` is not a continuation of the run that wrote `checkpoint` to `file`.
void check_resumable(const Checkpoint& checkpoint, const fs::path& file, const TrainingJob& job);

}  // namespace frcnn
