#include "detection/train/checkpoint_writer.h"

namespace frcnn {

void CheckpointWriter::save(const RunFolder& folder, Checkpoint checkpoint, bool is_best) {
  finish();
  writing_ = std::async(std::launch::async, [&folder, is_best, pending = std::move(checkpoint)]() mutable {
    const Checkpoint owned = std::move(pending);  // so that its memory is freed as soon as it is written
    // If the process dies between the two, resuming writes the best file from the last.
    write_checkpoint(folder.last(), owned);
    if (is_best) write_model(folder.best(), owned.model);
  });
}

void CheckpointWriter::poll() {
  if (writing_.valid() && writing_.wait_for(std::chrono::seconds(0)) == std::future_status::ready)
    writing_.get();
}

void CheckpointWriter::finish() {
  if (writing_.valid()) writing_.get();
}

}  // namespace frcnn
