#pragma once

#include <future>

#include "detection/io/model_file.h"
#include "detection/train/run_folder.h"

namespace frcnn {

// Writes checkpoints off the training thread, one at a time. A failure is thrown by a later call.
class CheckpointWriter {
 public:
  // The best file holds the model without the training state.
  void save(const RunFolder& folder, Checkpoint checkpoint, bool is_best);
  void poll();
  void finish();

 private:
  std::future<void> writing_;
};

}  // namespace frcnn
