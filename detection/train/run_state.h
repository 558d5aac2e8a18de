#pragma once

#include "detection/io/model_file.h"
#include "detection/train/training_job.h"

namespace frcnn {

// Where a run stands. The place in the data and in the schedule both follow from `done`.
struct RunState {
  int done = 0;
  int validated_at = 0;
  int best_at = 0;  // 0 before the first validation
  double best_ap = 0;
  double best_ap50 = 0;
  int stale_validations = 0;  // since AP last rose
  std::string data_fingerprint;
  std::string shipped_config;  // as in RunConfig, which also reads it back

  bool has_run_out_of_patience(const TrainOptions& options) const {
    return options.patience > 0 && stale_validations >= options.patience;
  }

  Standing standing() const { return {done, best_at > 0 ? std::optional(best_ap) : std::nullopt}; }
  void save(TensorFile& state) const;
  static RunState load(const TensorFile& state);
};

// InputError naming the change, if `job` is not a continuation of the run that wrote `checkpoint` to `file`.
void check_resumable(const Checkpoint& checkpoint, const fs::path& file, const TrainingJob& job);

}  // namespace frcnn
