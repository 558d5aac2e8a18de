#include "detection/device/fast_paths.h"

#include "common/log.h"
#include "detection/device/device.h"

namespace frcnn {
namespace {

struct Words {
  const char* name;
  const char* key;
};

constexpr std::array<Words, kFastPaths.size()> kWords{
    {{"cuDNN's fused convolutions", "gpu.fused_convolutions"},
     {"the blocked stem", "gpu.blocked_stem"},
     {"fused ConvNeXt kernels", "gpu.fused_convnext"},
     {"CUDA graphs", "train.cuda_graphs"}}};

size_t index_of(FastPath path) { return static_cast<size_t>(path); }

}  // namespace

std::string name_of(FastPath path) { return kWords.at(index_of(path)).name; }

std::string key_of(FastPath path) { return kWords.at(index_of(path)).key; }

bool FailedPaths::has(FastPath path) const { return flags_->at(index_of(path)); }

void FailedPaths::give_up(FastPath path, const std::string& reason) const {
  if (!flags_->at(index_of(path)).exchange(true))
    log_warning("going on without {}, since {}", name_of(path), reason);
}

void FailedPaths::give_up_or_rethrow(FastPath path, const std::exception& error, bool is_on_gpu) const {
  if (is_out_of_memory(error) || (is_on_gpu && capture_has_failed())) throw;
  clear_last_error();
  give_up(path, "a call failed: " + first_line_of(error));
}

}  // namespace frcnn
